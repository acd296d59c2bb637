/* What clients may take of the daemon, each limit listed once. */
#pragma once

#include "proto/status.h"

/* The most that the table of named buffers has room for. */
enum { MOST_CONNECTIONS = 32768, MOST_NAMED_BUFFERS = 4096, MOST_CREDIT_JOBS = 16383 };

enum limit_unit { UNIT_COUNT, UNIT_BYTES };

/* X(ID, option, unit, default, help). A default of 0 stands for what the help says. A limit on one
 * user's share comes right after the limit on the total. */
#define LIMITS(X)                                                                                  \
    X(CONNECTIONS, "max-connections", UNIT_COUNT, 8192, "connections")                             \
    X(USER_CONNECTIONS, "max-user-connections", UNIT_COUNT, 4096, "connections of one user")       \
    X(RINGS, "max-rings", UNIT_COUNT, 4096, "connections with a ring")                             \
    X(USER_RINGS, "max-user-rings", UNIT_COUNT, 2048, "one user's connections with a ring")        \
    X(BUFFERS, "max-buffers", UNIT_COUNT, 32768, "buffers")                                        \
    X(USER_BUFFERS, "max-user-buffers", UNIT_COUNT, 16384, "buffers of one user")                  \
    X(NAMED, "max-named-buffers", UNIT_COUNT, 4096, "named buffers")                               \
    X(USER_NAMED, "max-user-named-buffers", UNIT_COUNT, 2048, "named buffers of one user")         \
    X(PINNED, "max-pinned-memory", UNIT_BYTES, 0, "bytes of host buffers (3/4 of RAM)")            \
    X(USER_PINNED, "max-user-pinned-memory", UNIT_BYTES, 0,                                        \
      "bytes of one user's host buffers (1/2 of RAM)")                                             \
    X(DEVICE, "max-device-memory", UNIT_BYTES, 0,                                                  \
      "bytes of device and named buffers (all that the device has)")                               \
    X(USER_DEVICE, "max-user-device-memory", UNIT_BYTES, 0,                                        \
      "bytes of one user's device and named buffers (all that the device has)")                    \
    X(JOBS, "max-jobs", UNIT_COUNT, 4 << 20, "unanswered jobs")                                    \
    X(USER_JOBS, "max-user-jobs", UNIT_COUNT, 2 << 20, "unanswered jobs of one user")              \
    X(INLINE, "max-inline-memory", UNIT_BYTES, 8ULL << 30, "bytes of messages and replies")        \
    X(USER_INLINE, "max-user-inline-memory", UNIT_BYTES, 4ULL << 30,                               \
      "bytes of one user's messages and replies")                                                  \
    X(CREDIT_JOBS, "credit-jobs", UNIT_COUNT, 4096, "unanswered jobs of one connection")           \
    X(CREDIT_BYTES, "credit-bytes", UNIT_BYTES, 16 << 20,                                          \
      "bytes of one connection's unanswered inline operands")                                      \
    X(MESSAGE, "max-message-size", UNIT_BYTES, 4 << 20, "bytes in one message")

#define AS_LIMIT(id, ...) LIMIT_##id,
enum limit { LIMITS(AS_LIMIT) LIMIT_END };

extern const struct limit_row {
    const char *option;
    enum limit_unit unit;
    uint64_t preset;
    const char *help;
} LIMIT_ROWS[LIMIT_END];

struct limits {
    uint64_t values[LIMIT_END];
};

/* Replaces each 0 with its default, raises the process's limit on descriptors, and lowers the
 * limits on connections, rings and named buffers, to fit under it; their default shares too, unless
 * the daemon has but `one_user`. Fails on values with which no job could run. */
bool limits_settle(struct limits *limits, bool one_user, struct failure *failure);

static inline const char *limit_option(enum limit limit) { return LIMIT_ROWS[limit].option; }
