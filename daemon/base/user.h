/* Users, and what each holds of the daemon. Everything is counted twice, against the limit on the
 * total and the limit on one user's share. A user is kept until the server closes. */
#pragma once

#include <sys/types.h>
#include <uthash.h>

#include "daemon/base/limits.h"
#include "daemon/base/thread_share.h"

struct user {
    uid_t uid;
    uint64_t held[LIMIT_END];
    _Atomic uint64_t inline_added; /* by inline_memory_add */
    uint64_t job_sockets;          /* the transport's */
    struct user_turns *turns;      /* the scheduler's, once the user has sent a job */
    struct thread_share share;
    UT_hash_handle hh;
};

/* Settled, and fixed once the server has opened. */
extern struct limits limits;

void users_stop(void);

/* Any thread may call it. */
struct user *user_of(uid_t uid);

/* For connections, jobs and inline memory, which only the loop counts. `total` is the first limit
 * of its pair. */
bool quota_take(struct user *user, enum limit total, uint64_t amount, struct failure *failure);
void quota_return(struct user *user, enum limit total, uint64_t amount);

/* Inline memory that cannot be refused, such as unread replies, which any thread may count. It may
 * pass the limits, and then new jobs with inline operands are refused. */
void inline_memory_add(struct user *user, int64_t bytes);

/* For a client that holds `bytes` of such memory. Fails if that is more than a little while the
 * memory is past a limit by more than the slack, and the caller then lets go of it. */
bool inline_memory_check(const struct user *user, uint64_t bytes, struct failure *failure);

static inline uint64_t inline_memory_slack(void) {
    return limits.values[LIMIT_MESSAGE] + (64 << 20);
}

/* Buffers and their bytes, which any thread may count. */
struct charge {
    struct user *user;
    enum limit count_limit, byte_limit;
    uint64_t count, bytes;
};

/* `forced` goes past the limits. */
bool charge_take(struct charge charge, bool forced, struct failure *failure);
void charge_return(struct charge charge);

/* What all users hold, by the first limit of each pair. For the loop. */
struct limits quota_totals(void);
