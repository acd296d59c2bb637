/* Each leaves any offenders in the outcome, with no status. */
#pragma once

#include "kernels/cpu/pieces.h"

void scale_tiles(const struct task *task, struct watcher *watcher, struct outcome *outcome);
void scale_blocks(const struct task *task, struct watcher *watcher, struct outcome *outcome);
