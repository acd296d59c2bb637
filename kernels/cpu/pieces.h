/* Spreads element-wise work over the threads, in pieces whose outcomes are merged. */
#pragma once

#include "kernels/cpu/cpu.h"
#include "proto/number.h"
#include "proto/system.h"

/* Whether work of this cost, in the nanoseconds of cpu_cost, may be shared among threads. The limit
 * is above that for a host job on the daemon's loop. */
static inline bool is_worth_sharing(uint64_t cost) { return cost > 24 * MICROSECONDS; }

/* Does items [begin, end), in order, into an outcome that starts as zeros. */
typedef void piece_work(const void *context, uint64_t begin, uint64_t end, struct outcome *outcome);

/* `cost` is that of all the items. If it is worth sharing, `work` runs in a parallel region of its
 * own, perhaps of one thread. Offenders are merged, and their status is the caller's to set.
 * Returns false if cancelled. */
bool run_in_pieces(piece_work *work, const void *context, uint64_t items, uint64_t cost,
                   struct watcher *watcher, struct outcome *outcome);

/* Counts one element's event. `index` includes the job's base. */
static inline void outcome_note(struct outcome *outcome, enum event event, uint64_t index,
                                uint64_t bits, int type) {
    outcome->tallies.flushed += event == EVENT_FLUSHED;
    outcome->tallies.clamped += event == EVENT_CLAMPED;
    if (event != EVENT_OVERFLOW)
        return;
    uint64_t count = ++outcome->offenders.count;
    if (count == 1 || index < outcome->offenders.first_index)
        outcome->offenders = (struct offenders){count, index, bits, (uint8_t)type};
}

static inline char *span_at(const struct span *span, uint64_t index) {
    return (char *)span->address + index * type_size(span->type);
}
