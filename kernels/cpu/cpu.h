/* The CPU backend's job kinds. Each starts from a zeroed outcome and runs to its end, on OpenMP
 * threads where the task is large. Several threads may call them at once, each with the default
 * floating-point modes. */
#pragma once

#include "kernels/backend.h"

const struct backend *cpu_backend_open(void);

/* An estimate of the nanoseconds that one thread takes for a task. */
uint64_t cpu_cost(const struct task *task);

void cpu_convert(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void cpu_fill(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void cpu_scale(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void cpu_reduce(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void cpu_atomic(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void cpu_atomic_replay(const struct task *task, struct outcome *outcome);
