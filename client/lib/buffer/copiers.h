/* Threads that share out a large copy. They start with the first that is worth it, and last as long
 * as the connection, since starting a thread takes longer than copying a megabyte. Between copies
 * they spin briefly and then sleep. They never touch the link, and need none of its locking. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    MOST_COPIERS = 11,     /* with the caller, enough to copy as fast as PCIe carries */
    COPY_SHARE = 32 << 10, /* about as many bytes as a share should have */
};

typedef void share_copier(void *copy, uint64_t share);

/* A count that threads can sleep on. */
struct awaited_count {
    atomic_int value, sleepers;
};

/* All zeros has no threads, which is also how a forked child must reset it. */
struct copiers {
    atomic_bool taken; /* by a caller; any other copies by itself */
    struct awaited_count unclaimed, unfinished;
    share_copier *copy_share;
    void *copy;
    int shares;
    uint64_t last_ended;
    int started, processors;
    pthread_t threads[MOST_COPIERS];
};

/* Calls copy_share for each share, on this thread and on others, and returns when all are done. */
void copiers_run(struct copiers *copiers, uint64_t bytes, uint64_t shares, share_copier *copy_share,
                 void *copy);

void copiers_stop(struct copiers *copiers);
