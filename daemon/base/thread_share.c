#include "daemon/base/thread_share.h"

#include <stddef.h>
#include <utlist.h>

static struct thread_share *line; /* the one that has waited longest is first */
static unsigned free_threads = REQUEST_THREADS;

static struct thread_share *next_to_begin(void) {
    struct thread_share *least = line, *share;
    DL_FOREACH(line, share) {
        if (share->under_way < least->under_way)
            least = share;
    }
    return least && least->under_way < free_threads ? least : NULL;
}

static void begin_first(struct thread_share *share) {
    struct blocking_task *task = share->waiting;
    DL_DELETE(share->waiting, task);
    DL_DELETE(line, share);
    if (share->waiting)
        DL_APPEND(line, share);
    share->under_way++;
    free_threads--;
    blocking_task_start(POOL_REQUESTS, task);
}

static void begin_tasks(void) {
    for (struct thread_share *share; (share = next_to_begin());)
        begin_first(share);
}

void thread_share_start(struct thread_share *share, struct blocking_task *task) {
    if (!share->waiting)
        DL_APPEND(line, share);
    DL_APPEND(share->waiting, task);
    begin_tasks();
}

void thread_share_finish(struct thread_share *share) {
    share->under_way--;
    free_threads++;
    begin_tasks();
}
