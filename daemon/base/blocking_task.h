/* Work that blocks, such as pinning memory, done on threads beside the loop. A pool starts threads
 * as it needs them, up to its size, and begins tasks in the order given. */
#pragma once

#include <stdbool.h>

enum blocking_pool {
    POOL_REQUESTS,
    POOL_RELEASES, /* a single thread, so that a request can wait for the releases before it */
    POOL_END,
};

enum { REQUEST_THREADS = 32 };

struct blocking_task {
    void (*work)(struct blocking_task *task);   /* on the pool's thread */
    void (*finish)(struct blocking_task *task); /* then on the loop */
    struct blocking_task *prev, *next;
};

void blocking_task_start(enum blocking_pool pool, struct blocking_task *task);

/* Finishes the tasks whose work is done. Returns whether there were any. */
bool blocking_tasks_collect(void);

/* Off the loop: waits for the releases that have been started. */
void blocking_await_releases(void);

/* Finishes every task and ends the threads. */
void blocking_tasks_stop(void);
