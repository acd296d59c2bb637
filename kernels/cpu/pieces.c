#include "kernels/cpu/pieces.h"

#include <omp.h>
#include <stdatomic.h>

#include "kernels/cpu/float_modes.h"

/* Once threads are worth starting, finer pieces occupy more of them and let them end together. */
enum { PIECES_IN_A_SHARE = 4 };

static void merge(struct outcome *total, const struct outcome *part) {
    uint64_t offenders = total->offenders.count + part->offenders.count;
    if (part->offenders.count &&
        (!total->offenders.count || part->offenders.first_index < total->offenders.first_index))
        total->offenders = part->offenders;
    total->offenders.count = offenders;
    total->tallies.flushed += part->tallies.flushed;
    total->tallies.clamped += part->tallies.clamped;
}

bool run_in_pieces(piece_work *work, const void *context, uint64_t items, uint64_t piece_items,
                   struct watcher *watcher, struct outcome *outcome) {
    if (items <= piece_items) {
        struct outcome whole = {0};
        work(context, 0, items, &whole);
        merge(outcome, &whole);
        return true;
    }
    piece_items = divide_up(piece_items, PIECES_IN_A_SHARE);
    atomic_bool cancelled = false;
#pragma omp parallel for schedule(dynamic)
    for (uint64_t begin = 0; begin < items; begin += piece_items) {
        if (cancelled)
            continue;
        USE_DEFAULT_FLOAT_MODES;
        struct outcome part = {0};
        work(context, begin, at_most(begin + piece_items, items), &part);
#pragma omp critical
        merge(outcome, &part);
        if (omp_get_thread_num() == 0 && !watcher->proceed(watcher))
            cancelled = true;
    }
    if (cancelled)
        *outcome = (struct outcome){.status = STATUS_CANCELLED};
    return !cancelled;
}
