/* Locking and waiting. Of the threads that wait, one at most spins, one at most blocks on the
 * sockets, and the rest sleep until either has news. */
#pragma once

#include "client/lib/connection/link.h"

struct wait {
    int timeout_ms;      /* or GPUJOB_FOREVER */
    uint64_t deadline;   /* 0 until the first wait that blocks; later ones share it */
    uint64_t expires;    /* a job's own deadline; 0 for none */
    uint64_t next_ask;   /* when gpujob_options.interrupted is next due */
    bool deaf;           /* never ask it */
    bool brief;          /* what it waits for usually comes within microseconds */
    uint64_t grace_ends; /* of the jobs that are cancelled because it ended; 0 until the first */
};

/* A wait of the connection's own timeout. */
static inline struct wait usual_wait(const struct link *link) {
    return (struct wait){.timeout_ms = link->options.timeout_ms};
}

typedef bool condition(void *subject);

bool wait_while_unmet(struct link *link, struct wait *wait, condition *is_met, void *subject,
                      struct failure *failure);

/* False, with `failure` set, if the wait ends first. Inline, since most need no waiting. */
static inline bool wait_until(struct link *link, struct wait *wait, condition *is_met,
                              void *subject, struct failure *failure) {
    return is_met(subject) || wait_while_unmet(link, wait, is_met, subject, failure);
}

/* Asks gpujob_options.interrupted, if that is due. */
bool wait_may_go_on(struct link *link, struct wait *wait, struct failure *failure);

/* Lets time pass, and replies come in. */
bool wait_a_moment(struct link *link, struct wait *wait, struct failure *failure);

static inline bool wait_was_cut_short(const struct failure *failure) {
    return failure->status == STATUS_WOULD_BLOCK || failure->status == STATUS_TIMED_OUT ||
           failure->status == STATUS_SIGNALLED;
}

struct link *link_lock(struct link *link);

/* Also wakes the threads and the event loop that wait, if there is news for them. */
void link_unlock(struct link *link);

static inline void unlock_at_exit(struct link **link) { link_unlock(*link); }

/* To the end of the block. */
#define LOCK(to_lock)                                                                              \
    __attribute__((cleanup(unlock_at_exit), unused)) struct link *locked = link_lock(to_lock)
