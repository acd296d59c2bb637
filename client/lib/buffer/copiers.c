#include "client/lib/buffer/copiers.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include "client/lib/base/signals.h"
#include "proto/system.h"

enum {
    BYTES_FOR_A_COPIER = 256 << 10, /* fewer are copied before it has woken */
    FEW_PROCESSORS = 4, /* with no more, the daemon needs those that copiers would spin on */
    STOP = -1,          /* as the count of unclaimed shares */
};

static const uint64_t SPIN_TIME = 250 * MICROSECONDS;

/* It may return early, so that a copier that is woken too late spins for the next copy. A caller
 * does not yield: on a busy machine that would cost it a time slice for each copy. */
static void await_change(struct awaited_count *count, int from, bool yields) {
    for (uint64_t until = clock_read() + SPIN_TIME; count->value == from && clock_read() < until;)
        if (yields)
            sched_yield();
    count->sleepers++;
    if (count->value == from)
        syscall(SYS_futex, &count->value, FUTEX_WAIT_PRIVATE, from, NULL);
    count->sleepers--;
}

static void wake(struct awaited_count *count, int most) {
    if (most > 0 && count->sleepers)
        syscall(SYS_futex, &count->value, FUTEX_WAKE_PRIVATE, most);
}

/* A claimed share keeps its caller waiting, so the description of the copy holds still. */
static void take_shares(struct copiers *copiers) {
    for (int left = copiers->unclaimed.value; left > 0;) {
        if (!atomic_compare_exchange_weak(&copiers->unclaimed.value, &left, left - 1))
            continue;
        copiers->copy_share(copiers->copy, (uint64_t)(copiers->shares - left));
        copiers->unfinished.value--;
        wake(&copiers->unfinished, 1);
        left = copiers->unclaimed.value;
    }
}

static void *serve(void *argument) {
    struct copiers *copiers = argument;
    while (copiers->unclaimed.value != STOP) {
        take_shares(copiers);
        await_change(&copiers->unclaimed, 0, true);
    }
    return NULL;
}

/* Copies that follow one another closely keep the copiers awake. */
static int copiers_wanted(struct copiers *copiers, uint64_t bytes) {
    cpu_set_t allowed;
    if (!copiers->processors)
        copiers->processors =
            sched_getaffinity(0, sizeof allowed, &allowed) ? INT_MAX : CPU_COUNT(&allowed);
    bool awake =
        copiers->processors > FEW_PROCESSORS && clock_read() < copiers->last_ended + SPIN_TIME;
    uint64_t threads = (bytes + COPY_SHARE) / (awake ? COPY_SHARE : BYTES_FOR_A_COPIER);
    return MIN((int)MIN(threads, MOST_COPIERS + 1), copiers->processors) - 1;
}

static void start_more(struct copiers *copiers, int wanted) {
    WITHOUT_SIGNALS;
    while (copiers->started < wanted &&
           pthread_create(&copiers->threads[copiers->started], NULL, serve, copiers) == 0)
        copiers->started++;
}

void copiers_run(struct copiers *copiers, uint64_t bytes, uint64_t shares, share_copier *copy_share,
                 void *copy) {
    if (shares < 2 || shares > INT_MAX || atomic_exchange(&copiers->taken, true)) {
        for (uint64_t share = 0; share < shares; share++)
            copy_share(copy, share);
        return;
    }
    int wanted = MIN(copiers_wanted(copiers, bytes), (int)shares - 1);
    if (copiers->started < wanted)
        start_more(copiers, wanted);
    copiers->copy_share = copy_share;
    copiers->copy = copy;
    copiers->unfinished.value = copiers->shares = (int)shares;
    copiers->unclaimed.value = (int)shares;
    wake(&copiers->unclaimed, wanted - (copiers->started - copiers->unclaimed.sleepers));
    take_shares(copiers);
    for (int left; (left = copiers->unfinished.value);)
        await_change(&copiers->unfinished, left, false);
    copiers->last_ended = clock_read();
    copiers->taken = false;
}

void copiers_stop(struct copiers *copiers) {
    copiers->unclaimed.value = STOP;
    wake(&copiers->unclaimed, INT_MAX);
    while (copiers->started)
        pthread_join(copiers->threads[--copiers->started], NULL);
}
