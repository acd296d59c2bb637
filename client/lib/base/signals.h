/* The library's threads, ZeroMQ's among them, never take a signal: they start with all blocked. */
#pragma once

#include <signal.h>

static inline sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline void restore_signals(const sigset_t *before) {
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* To the end of the block. */
#define WITHOUT_SIGNALS __attribute__((cleanup(restore_signals))) sigset_t mask = block_signals()
