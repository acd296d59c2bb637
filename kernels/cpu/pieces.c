#include "kernels/cpu/pieces.h"

#include <omp.h>
#include <stdatomic.h>

#include "kernels/cpu/float_modes.h"
#include "kernels/cpu/team.h"

/* A thread's first piece is an equal share of the items, up to a limit. It is the same in every
 * job, so data that is used again is still in that core's cache. The pieces after those go to
 * whichever thread is free, and are short so that all end together. */
static const uint64_t FIRST_PIECE_COST = 128 * MICROSECONDS, LATER_PIECE_COST = 32 * MICROSECONDS;

/* Where there are many items, pieces begin at multiples of the grain, which keeps alignment. */
enum { GRAIN = 64, MANY_ITEMS = 256 * GRAIN };

static uint64_t piece_length(uint64_t items, uint64_t pieces) {
    uint64_t grain = items < MANY_ITEMS ? 1 : GRAIN;
    return divide_up(items, pieces * grain) * grain;
}

static void merge(struct outcome *total, const struct outcome *part) {
    uint64_t offenders = total->offenders.count + part->offenders.count;
    if (part->offenders.count &&
        (!total->offenders.count || part->offenders.first_index < total->offenders.first_index))
        total->offenders = part->offenders;
    total->offenders.count = offenders;
    total->tallies.flushed += part->tallies.flushed;
    total->tallies.clamped += part->tallies.clamped;
}

static void run_piece(piece_work *work, const void *context, uint64_t begin, uint64_t end,
                      struct outcome *outcome) {
    struct outcome part = {0};
    work(context, begin, end, &part);
    if (part.offenders.count || part.tallies.flushed || part.tallies.clamped) {
#pragma omp critical(outcome)
        merge(outcome, &part);
    }
}

bool run_in_pieces(piece_work *work, const void *context, uint64_t items, uint64_t cost,
                   struct watcher *watcher, struct outcome *outcome) {
    if (!is_worth_sharing(cost)) {
        run_piece(work, context, 0, items, outcome);
        return true;
    }
    uint64_t longest_first = piece_length(items, divide_up(cost, FIRST_PIECE_COST));
    uint64_t later = piece_length(items, divide_up(cost, LATER_PIECE_COST));
    atomic_uint_fast64_t later_items_taken = 0;
    atomic_bool cancelled = false;
    uint64_t start = clock_read(), worked = 0;
    /* The team is whole or one thread, since libgomp ends the threads that a team leaves out. */
#pragma omp parallel if (team_is_wanted(cost))
    {
        USE_DEFAULT_FLOAT_MODES;
        uint64_t joined = clock_read();
        uint64_t thread = (uint64_t)omp_get_thread_num(), threads = (uint64_t)omp_get_num_threads();
        uint64_t length = at_most(piece_length(items, threads), longest_first);
        uint64_t first_items = threads * length;
        for (uint64_t begin = thread * length; begin < items && !cancelled; length = later) {
            run_piece(work, context, begin, at_most(begin + length, items), outcome);
            if (thread == 0 && !watcher->proceed(watcher))
                cancelled = true;
            if (first_items >= items)
                break;
            begin = first_items + atomic_fetch_add(&later_items_taken, later);
        }
        if (thread == 0)
            worked = clock_read() - joined;
    }
    team_note_end(cost, clock_read() - start - worked);
    if (cancelled)
        *outcome = (struct outcome){.status = STATUS_CANCELLED};
    return !cancelled;
}
