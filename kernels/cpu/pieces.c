#include "kernels/cpu/pieces.h"

#include <fenv.h>
#include <omp.h>
#include <stdatomic.h>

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

static struct outcome run_piece(piece_work *work, const void *context, uint64_t begin,
                                uint64_t end) {
    struct outcome part = {0};
    femode_t modes;
    fegetmode(&modes);
    fesetmode(FE_DFL_MODE); /* NOLINT(performance-no-int-to-ptr): the C library's own constant */
    work(context, begin, end, &part);
    fesetmode(&modes);
    return part;
}

bool run_in_pieces(piece_work *work, const void *context, uint64_t items, uint64_t piece_items,
                   struct watcher *watcher, struct outcome *outcome) {
    if (items <= piece_items) {
        struct outcome whole = run_piece(work, context, 0, items);
        merge(outcome, &whole);
        return true;
    }
    piece_items = divide_up(piece_items, PIECES_IN_A_SHARE);
    atomic_bool cancelled = false;
#pragma omp parallel for schedule(dynamic)
    for (uint64_t begin = 0; begin < items; begin += piece_items) {
        if (cancelled)
            continue;
        struct outcome part = run_piece(work, context, begin, at_most(begin + piece_items, items));
#pragma omp critical
        merge(outcome, &part);
        if (omp_get_thread_num() == 0 && !watcher->proceed(watcher))
            cancelled = true;
    }
    if (cancelled)
        *outcome = (struct outcome){.status = STATUS_CANCELLED};
    return !cancelled;
}
