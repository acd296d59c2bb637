/* Users' shares of the pool that serves requests. A user's task begins only while that user has
 * fewer under way than the pool has threads free. So one user takes at most half of the pool, the
 * next half of the rest, and so on; a thread that comes free goes to the user with the fewest.
 * All of it belongs to the loop. */
#pragma once

#include "daemon/base/blocking_task.h"

/* All zeros is idle. */
struct thread_share {
    unsigned under_way;
    struct blocking_task *waiting;
    struct thread_share *prev, *next; /* among the shares with tasks waiting */
};

/* Starts the task, now or in its turn. Its `finish` must call thread_share_finish. */
void thread_share_start(struct thread_share *share, struct blocking_task *task);
void thread_share_finish(struct thread_share *share);
