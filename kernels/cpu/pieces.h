/* Spreads element-wise work over the threads, in pieces whose outcomes are merged. */
#pragma once

#include "kernels/cpu/cpu.h"
#include "proto/number.h"

/* About 100 microseconds of work: worth a thread, and a short wait for a cancellation. */
enum { PIECE_ELEMENTS = 1 << 18 };

/* Does items [begin, end), in order, into an outcome that starts as zeros. */
typedef void piece_work(const void *context, uint64_t begin, uint64_t end, struct outcome *outcome);

/* Offenders are merged, and their status is the caller's to set. Returns false if cancelled. */
bool run_in_pieces(piece_work *work, const void *context, uint64_t items, uint64_t piece_items,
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
