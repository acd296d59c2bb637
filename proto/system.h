/* What the daemon, its backends and the library all need of the operating system. */
#pragma once

#include <sys/param.h> /* MIN and MAX */
#include <time.h>
#include <unistd.h>

#include "proto/status.h"

#define MICROSECONDS 1000ULL
#define MILLISECONDS (1000 * MICROSECONDS)
#define SECONDS (1000 * MILLISECONDS)
#define NEVER UINT64_MAX

/* Monotonic nanoseconds. */
static inline uint64_t clock_read(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECONDS + (uint64_t)now.tv_nsec;
}

static inline double clock_seconds(void) { return (double)clock_read() / SECONDS; }

static inline struct timespec timespec_of(uint64_t time) {
    struct timespec split = {(time_t)(time / SECONDS), (long)(time % SECONDS)};
    return split;
}

/* Does nothing for -1, which it leaves in the descriptor's place. */
static inline void close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

#define CLOSED_ON_RETURN __attribute__((cleanup(close_descriptor)))

/* Like fail, with STATUS_SYSTEM_ERROR and errno's reason after the text. */
bool fail_with_errno(struct failure *failure, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));
