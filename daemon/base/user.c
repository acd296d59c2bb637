#include "daemon/base/user.h"

#include <inttypes.h>

#include "daemon/base/hold.h"
#include "daemon/base/loop.h"

enum { LITTLE_BYTES = 64 << 10 };

struct limits limits;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of `users` and of buffers' counts */
static struct user *users;
static struct limits totals;
static _Atomic uint64_t inline_added;

void users_stop(void) {
    struct user *user = users;
    HASH_CLEAR(hh, users);
    while (user) {
        struct user *next = user->hh.next;
        free(user->turns);
        free(user);
        user = next;
    }
}

struct user *user_of(uid_t uid) {
    HOLD(lock);
    struct user *user;
    HASH_FIND(hh, users, &uid, sizeof uid, user);
    if (!user) {
        user = must_have(calloc(1, sizeof *user));
        user->uid = uid;
        HASH_ADD(hh, users, uid, sizeof uid, user);
    }
    return user;
}

__attribute__((always_inline)) static inline bool fits(enum limit limit, uint64_t held,
                                                       uint64_t amount, struct failure *failure) {
    uint64_t most = limits.values[limit];
    if (amount <= most && (held <= most - amount || !amount))
        return true;
    return fail(failure, STATUS_LIMIT,
                "the daemon's --%s is %" PRIu64 "%s, with %" PRIu64 " in use and %" PRIu64
                " more asked for; release some, or raise the limit",
                limit_option(limit), most, LIMIT_ROWS[limit].unit == UNIT_BYTES ? " bytes" : "",
                held, amount);
}

static inline bool has_room(const struct user *user, enum limit total, uint64_t amount,
                            struct failure *failure) {
    bool is_inline = total == LIMIT_INLINE;
    return fits(total, totals.values[total] + (is_inline ? inline_added : 0), amount, failure) &&
           fits(total + 1, user->held[total] + (is_inline ? user->inline_added : 0), amount,
                failure);
}

static void add(struct user *user, enum limit total, uint64_t amount) {
    totals.values[total] += amount;
    user->held[total] += amount;
}

bool quota_take(struct user *user, enum limit total, uint64_t amount, struct failure *failure) {
    if (!has_room(user, total, amount, failure))
        return false;
    add(user, total, amount);
    return true;
}

void quota_return(struct user *user, enum limit total, uint64_t amount) {
    totals.values[total] -= amount;
    user->held[total] -= amount;
}

void inline_memory_add(struct user *user, int64_t bytes) {
    inline_added += (uint64_t)bytes;
    user->inline_added += (uint64_t)bytes;
}

static bool check_overrun(enum limit limit, uint64_t added, struct failure *failure) {
    return added - MIN(added, inline_memory_slack()) <= limits.values[limit] ||
           fail(failure, STATUS_LIMIT,
                "the daemon's --%s is %" PRIu64 " bytes, and unread replies, unfinished messages "
                "and unacknowledged failures hold %" PRIu64 "; read replies, or raise the limit",
                limit_option(limit), limits.values[limit], added);
}

bool inline_memory_check(const struct user *user, uint64_t bytes, struct failure *failure) {
    return bytes <= LITTLE_BYTES || (check_overrun(LIMIT_INLINE, inline_added, failure) &&
                                     check_overrun(LIMIT_USER_INLINE, user->inline_added, failure));
}

bool charge_take(struct charge charge, bool forced, struct failure *failure) {
    HOLD(lock);
    if (!forced && !(has_room(charge.user, charge.count_limit, charge.count, failure) &&
                     has_room(charge.user, charge.byte_limit, charge.bytes, failure))) {
        failure->stage = STAGE_ALLOCATE;
        return false;
    }
    add(charge.user, charge.count_limit, charge.count);
    add(charge.user, charge.byte_limit, charge.bytes);
    return true;
}

void charge_return(struct charge charge) {
    HOLD(lock);
    quota_return(charge.user, charge.count_limit, charge.count);
    quota_return(charge.user, charge.byte_limit, charge.bytes);
}

struct limits quota_totals(void) {
    HOLD(lock);
    struct limits copy = totals;
    copy.values[LIMIT_INLINE] += inline_added;
    return copy;
}
