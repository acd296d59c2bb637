#include "kernels/cpu/team.h"

#include <stdatomic.h>

#include "kernels/task.h"
#include "proto/system.h"

/* OpenMP's threads spin for some milliseconds after a job and then sleep. */
static const uint64_t WAKING_COST = 128 * MICROSECONDS, STILL_AWAKE = MILLISECONDS;

/* A job ends only when every thread has had a core, which on a busy machine takes a time slice.
 * After such a stall, brief jobs do without the threads for a spell. */
static const uint64_t STALL = MILLISECONDS, LONGEST_SPELL = 128 * MILLISECONDS;

static _Thread_local struct history { uint64_t last_end, spell, busy_until; } history;

static _Atomic(const struct history *) last_caller;

/* A job that follows another is likely to be followed too, so it wakes the threads, unless other
 * callers are taking turns with the cores. */
bool team_is_wanted(uint64_t cost) {
    bool only_caller = atomic_exchange(&last_caller, &history) == &history;
    uint64_t now = clock_read();
    if (now < history.busy_until)
        return cost > STALL;
    return cost > WAKING_COST || (only_caller && now - history.last_end < STILL_AWAKE);
}

/* One stall may be chance, or the threads' waking, so a spell is short until stalls recur. */
void team_note_end(uint64_t cost, uint64_t waited) {
    uint64_t now = history.last_end = clock_read();
    if (waited < STALL || cost > STALL)
        return;
    bool recurs = now - waited < history.busy_until + history.spell + 4 * STALL;
    history.spell = recurs ? at_most(2 * history.spell, LONGEST_SPELL) : STALL;
    history.busy_until = now + history.spell;
}
