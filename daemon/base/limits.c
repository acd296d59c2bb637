#include "daemon/base/limits.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/job.h"

enum {
    OWN_DESCRIPTORS = 128,
    DESCRIPTORS_OF_CONNECTION = 3, /* two sockets, and one that is being passed */
    DESCRIPTORS_OF_NAMED = 3,      /* the buffer, its journal and its remainders */
    LARGEST_JOB_BYTES = ROLE_END * INLINE_LIMIT + 4096,
};

#define AS_LIMIT_ROW(id, ...) {__VA_ARGS__},
const struct limit_row LIMIT_ROWS[LIMIT_END] = {LIMITS(AS_LIMIT_ROW)};

static uint64_t default_of(enum limit limit) {
    uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (limit == LIMIT_PINNED)
        return ram / 4 * 3;
    if (limit == LIMIT_USER_PINNED)
        return ram / 2;
    return LIMIT_ROWS[limit].preset ? LIMIT_ROWS[limit].preset : UINT64_MAX;
}

static bool check_range(const struct limits *limits, enum limit limit, uint64_t least,
                        uint64_t most, struct failure *failure) {
    uint64_t value = limits->values[limit];
    return (value >= least && value <= most) ||
           fail(failure, STATUS_INVALID, "--%s must be from %" PRIu64 " to %" PRIu64,
                limit_option(limit), least, most);
}

static bool lower(struct limits *limits, enum limit limit, uint64_t most) {
    if (limits->values[limit] <= most)
        return false;
    limits->values[limit] = most;
    log_message(LOG_INFO, "--%s is lowered to %" PRIu64 " to fit the limit on open files",
                limit_option(limit), most);
    return true;
}

/* With `halve_share`, one user's share stays half of the total. */
static void lower_to_fit(struct limits *limits, enum limit total, uint64_t most, bool halve_share) {
    if (lower(limits, total, most) && halve_share)
        lower(limits, total + 1, (most + 1) / 2);
}

/* A client that is within the limits must never find the daemon out of descriptors. */
static bool share_descriptors(struct limits *limits, const struct limits *given, bool one_user,
                              struct failure *failure) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur < OWN_DESCRIPTORS + 16)
        return fail(failure, STATUS_LIMIT,
                    "a limit of %ju open files is too low; raise it with ulimit -n",
                    (uintmax_t)files.rlim_cur);

    uint64_t spare = files.rlim_cur - OWN_DESCRIPTORS;
    lower_to_fit(limits, LIMIT_RINGS, spare / 8, !one_user && !given->values[LIMIT_USER_RINGS]);
    spare -= limits->values[LIMIT_RINGS]; /* a bell each */
    uint64_t wanted = limits->values[LIMIT_CONNECTIONS] * DESCRIPTORS_OF_CONNECTION;
    uint64_t for_named = wanted < spare - spare / 5 ? spare - wanted : spare / 5;
    lower_to_fit(limits, LIMIT_NAMED, for_named / DESCRIPTORS_OF_NAMED,
                 !one_user && !given->values[LIMIT_USER_NAMED]);
    spare -= limits->values[LIMIT_NAMED] * DESCRIPTORS_OF_NAMED;
    lower_to_fit(limits, LIMIT_CONNECTIONS, spare / DESCRIPTORS_OF_CONNECTION,
                 !one_user && !given->values[LIMIT_USER_CONNECTIONS]);
    return true;
}

bool limits_settle(struct limits *limits, bool one_user, struct failure *failure) {
    const struct limits given = *limits;
    for (enum limit limit = 0; limit < LIMIT_END; limit++)
        if (!limits->values[limit])
            limits->values[limit] = default_of(limit);
    return check_range(limits, LIMIT_CONNECTIONS, 1, MOST_CONNECTIONS, failure) &&
           check_range(limits, LIMIT_NAMED, 1, MOST_NAMED_BUFFERS, failure) &&
           check_range(limits, LIMIT_CREDIT_JOBS, 1, MOST_CREDIT_JOBS, failure) &&
           check_range(limits, LIMIT_CREDIT_BYTES, LARGEST_JOB_BYTES, 1ULL << 32, failure) &&
           check_range(limits, LIMIT_MESSAGE, LARGEST_JOB_BYTES, 1ULL << 30, failure) &&
           share_descriptors(limits, &given, one_user, failure);
}
