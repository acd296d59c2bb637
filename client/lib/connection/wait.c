#include "client/lib/connection/wait.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "client/lib/connection/descriptor.h"

static const uint64_t ASKING_PERIOD = 50 * MILLISECONDS;
static const uint64_t MOMENT = 2 * MILLISECONDS;

struct link *link_lock(struct link *link) {
    if (pthread_mutex_trylock(&link->mutex) != 0) {
        link->contenders++;
        pthread_mutex_lock(&link->mutex);
        link->contenders--;
    }
    return link;
}

static void wake_others(struct link *link) {
    if (link->descriptor.epoll >= 0)
        descriptor_update(link, link_next_alarm(link));
    if (link->changed) {
        link->changed = false;
        pthread_cond_broadcast(&link->waiters.news);
        if (link->waiters.watched)
            eventfd_write(link->waiters.wake, 1);
    }
}

void link_unlock(struct link *link) {
    wake_others(link);
    pthread_mutex_unlock(&link->mutex);
}

/* On a ring the thread keeps its processor, and the mutex too unless another thread wants that.
 * Otherwise it yields, since the reply may need this processor for ZeroMQ's thread or the daemon.
 */
static void pause_between_looks(struct link *link, uint64_t now) {
    if (transport_is_ring(link->transport) && !link->contenders &&
        spinner_keeps(&link->waiters.spinner, now)) {
        wake_others(link);
    } else {
        link_unlock(link);
        sched_yield();
        link_lock(link);
    }
}

static bool spin(struct link *link, uint64_t now, uint64_t until, condition *is_met,
                 void *subject) {
    bool met = false;
    link->waiters.spun = true;
    while (now < until) {
        bool received = link_receive(link);
        if ((met = is_met(subject)))
            break;
        if (!received)
            pause_between_looks(link, now);
        now = clock_read();
    }
    spinner_end_wait(&link->waiters.spinner);
    link->waiters.spun = false;
    return met;
}

/* Returns false if a signal came. */
static bool watch_sockets(struct link *link, uint64_t now, uint64_t until) {
    struct link_waiters *waiters = &link->waiters;
    enum { WAKE, CONTROL, JOBS, BELL, WATCHED };
    struct pollfd watched[WATCHED] = {
        [WAKE] = {.fd = waiters->wake, .events = POLLIN},
        [CONTROL] = {.fd = link->control, .events = POLLIN},
        [JOBS] = {.fd = link_signal(link), .events = POLLIN},
        [BELL] = {.fd = link_bell(link), .events = POLLIN},
    };
    until = MAX(now, MIN(until, link_next_alarm(link)));
    struct timespec timeout = timespec_of(until - now);
    waiters->watched = true;
    pthread_mutex_unlock(&link->mutex);
    bool signalled = ppoll(watched, WATCHED, &timeout, NULL) < 0 && errno == EINTR;
    link_lock(link);
    waiters->watched = false;
    link->changed = true; /* one of the sleepers may have to take over */

    eventfd_t wakes;
    if (watched[WAKE].revents)
        eventfd_read(waiters->wake, &wakes);
    for (int each = JOBS; each <= BELL; each++)
        if (watched[each].revents)
            link_heed(link, watched[each].fd);
    if (watched[CONTROL].revents || clock_read() >= link_next_alarm(link))
        link_attend(link);
    return !signalled;
}

/* Blocks once, unless what had already come in meets the condition. */
static void block(struct link *link, struct wait *wait, uint64_t until, condition *is_met,
                  void *subject) {
    link_arm(link);
    if (is_met(subject))
        return;
    wake_others(link);
    if (link->waiters.watched) {
        struct timespec limit = timespec_of(until);
        link->contenders++;
        pthread_cond_clockwait(&link->waiters.news, &link->mutex, CLOCK_MONOTONIC, &limit);
        link->contenders--;
    } else if (!watch_sockets(link, clock_read(), until) && wait->next_ask) {
        wait->next_ask = 1;
    }
}

/* The callback runs unlocked, since it may use the connection, or even fork. */
bool wait_may_go_on(struct link *link, struct wait *wait, struct failure *failure) {
    if (!link->options.interrupted || wait->deaf)
        return true;
    uint64_t now = clock_read(), forks = link->forks;
    bool due = wait->next_ask && now >= wait->next_ask;
    if (due || !wait->next_ask)
        wait->next_ask = now + ASKING_PERIOD;
    if (!due)
        return true;
    link_unlock(link);
    bool interrupted = link->options.interrupted(link->options.context);
    link_lock(link);
    return (!interrupted && link->forks == forks) ||
           fail(failure, STATUS_SIGNALLED, "the wait for gpujobd was interrupted");
}

static bool fail_out_of_time(const struct wait *wait, uint64_t now, struct failure *failure) {
    if (now < wait->deadline)
        return fail(failure, STATUS_TIMED_OUT, "the job's deadline passed before it could be sent");
    if (!wait->timeout_ms)
        return fail(failure, STATUS_WOULD_BLOCK, "the call would have to wait for gpujobd");
    return fail(failure, STATUS_TIMED_OUT, "timed out after %d ms of waiting for gpujobd",
                wait->timeout_ms);
}

static bool block_until(struct link *link, struct wait *wait, uint64_t wake_at, condition *is_met,
                        void *subject, struct failure *failure) {
    uint64_t end = wait->expires ? MIN(wait->deadline, wait->expires) : wait->deadline;
    while (!is_met(subject)) {
        uint64_t now = clock_read();
        if (now >= end) {
            link_attend(link);
            return is_met(subject) || fail_out_of_time(wait, now, failure);
        }
        if (!wait_may_go_on(link, wait, failure))
            return false;
        block(link, wait, MIN(MIN(end, wake_at), wait->next_ask ? wait->next_ask : NEVER), is_met,
              subject);
    }
    return true;
}

static uint64_t start_clock(struct wait *wait) {
    uint64_t now = clock_read();
    if (!wait->deadline)
        wait->deadline = wait->timeout_ms < 0 ? NEVER : now + wait->timeout_ms * MILLISECONDS;
    return now;
}

bool wait_while_unmet(struct link *link, struct wait *wait, condition *is_met, void *subject,
                      struct failure *failure) {
    struct link_waiters *waiters = &link->waiters;
    link_flush(link);
    uint64_t start = start_clock(wait);
    bool may_spin = wait->brief && start < wait->deadline && !waiters->spun;
    bool at_once = may_spin && spin(link, start, start + waiters->spin_time, is_met, subject);
    bool met = at_once || block_until(link, wait, NEVER, is_met, subject, failure);
    /* Spinning dies away where waits are long, so that a crowd of clients leaves the processors
     * to the daemon, and comes back with the first short wait. */
    if (may_spin)
        waiters->spin_time =
            at_once || clock_read() - start <= LONGEST_SPIN ? LONGEST_SPIN : waiters->spin_time / 4;
    return met;
}

static bool has_come(void *time) { return clock_read() >= *(const uint64_t *)time; }

bool wait_a_moment(struct link *link, struct wait *wait, struct failure *failure) {
    uint64_t then = start_clock(wait) + MOMENT;
    return block_until(link, wait, then, has_come, &then, failure);
}
