/* The loop thread's clock and its waiting. That thread owns all of the server's state; others hand
 * it their results through a flag or a list of their own, and then call loop_wake. */
#pragma once

#include "proto/system.h"

/* The clock as the loop's turn began, or last ran a job itself, so that few jobs need to read it.
 */
extern uint64_t loop_now;

/* Must outlive the loop_poll in which its descriptor is unwatched. */
struct watch {
    void (*ready)(void *context);
    void *context;
};

bool loop_open(struct failure *failure);
void loop_close(void);

/* `events` are epoll's. Sets errno on failure. */
bool loop_watch(int descriptor, uint32_t events, struct watch *watch);
void loop_rewatch(int descriptor, uint32_t events, struct watch *watch);
void loop_unwatch(int descriptor);

/* Calls the watches that are ready, after waiting for one, for loop_wake or until `until`. */
void loop_poll(uint64_t until);

/* Any thread may call it. It makes a system call only if the loop is asleep. */
void loop_wake(void);

/* Passes on the result of a small allocation. The daemon cannot go on without one, nor can ZeroMQ;
 * what clients can make large is counted against a limit first. */
void *must_have(void *allocation) __attribute__((returns_nonnull));
