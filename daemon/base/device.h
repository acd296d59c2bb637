/* The backend that owns the daemon's memory, its errors as clients see them, and whether it is
 * lost. What runs jobs on it is in execute/. */
#pragma once

#include "kernels/outcome.h"

/* Both are fixed once the server has opened. */
extern const struct backend *device;
extern bool always_device; /* no job runs on the host instead */

/* Sets a failure that changed nothing, whose message ends with the error's name and text. Returns
 * false, as fail does. */
bool fail_on_device(struct failure *failure, device_code code, enum stage stage, const char *format,
                    ...) __attribute__((format(printf, 4, 5)));

/* For named_job_end: a job that ran and then failed has left its outputs in no known state. */
static inline enum effect effect_on_named(const struct failure *failure) {
    return failure->effect == EFFECT_DID_NOT_RUN ? EFFECT_DID_NOT_RUN : EFFECT_MAY_HAVE_RUN;
}

bool stream_open(bool urgent, struct stream **stream, struct failure *failure);

/* Runs a task to its end, and words its failure. Blocks. `watcher` may be NULL. */
bool task_run(const struct backend *backend, struct stream *stream, const struct task *task,
              struct watcher *watcher, struct tallies *tallies, struct failure *failure);

/* The same, for a copy of bytes on the device. */
bool device_copy(struct stream *stream, struct span to, struct span from, struct watcher *watcher,
                 struct failure *failure);

static inline struct span device_bytes(void *address, uint64_t count) {
    return (struct span){{address}, count, TYPE_U8, MEMORY_DEVICE};
}

/* For the loop to call after any failure that may be the device's. */
void device_examine(const struct failure *failure);

/* The sticky error that ended the device's context, or NULL. */
const struct failure *device_loss(void);

/* Zeroed memory that the device can address. Blocks. `descriptor` is a memfd, or -1 for memory of
 * the daemon's own. */
void *pinned_map(int descriptor, uint64_t bytes, struct failure *failure);
void pinned_unmap(void *address, uint64_t bytes);
