#include "daemon/base/blocking_task.h"

#include <pthread.h>
#include <stdatomic.h>
#include <utlist.h>

#include "daemon/base/loop.h"

static struct blocking_threads {
    const unsigned size;
    pthread_mutex_t lock;
    pthread_cond_t has_work, progress;
    struct blocking_task *waiting, *worked;
    uint64_t started, finished;
    _Atomic uint64_t done; /* atomic to spare the loop the lock */
    bool stopping;
    unsigned count;
    pthread_t threads[REQUEST_THREADS];
} pools[POOL_END] = {
#define POOL_OF(size)                                                                              \
    {                                                                                              \
        size, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,                                 \
            .progress = PTHREAD_COND_INITIALIZER                                                   \
    }
    [POOL_REQUESTS] = POOL_OF(REQUEST_THREADS),
    [POOL_RELEASES] = POOL_OF(1),
};

/* Entered and left with the lock held. */
static void work_on_next(struct blocking_threads *pool) {
    struct blocking_task *task = pool->waiting;
    DL_DELETE(pool->waiting, task);
    pthread_mutex_unlock(&pool->lock);
    task->work(task);
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->worked, task);
    pool->done++;
    pthread_cond_broadcast(&pool->progress);
    loop_wake();
}

static void *serve_pool(void *argument) {
    struct blocking_threads *pool = argument;
    pthread_setname_np(pthread_self(), "blocking");
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->waiting)
            work_on_next(pool);
        else
            pthread_cond_wait(&pool->has_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void blocking_task_start(enum blocking_pool which, struct blocking_task *task) {
    struct blocking_threads *pool = &pools[which];
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->waiting, task);
    pool->started++;
    if (pool->started - pool->done > pool->count && pool->count < pool->size &&
        pthread_create(&pool->threads[pool->count], NULL, serve_pool, pool) == 0)
        pool->count++;
    if (!pool->count) /* no thread is to be had, and slow service beats none */
        work_on_next(pool);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
}

static bool collect(struct blocking_threads *pool) {
    if (pool->done == pool->finished)
        return false;
    pthread_mutex_lock(&pool->lock);
    struct blocking_task *worked = pool->worked, *task, *next;
    pool->worked = NULL;
    pool->finished = pool->done;
    pthread_mutex_unlock(&pool->lock);
    DL_FOREACH_SAFE(worked, task, next) { task->finish(task); }
    return true;
}

bool blocking_tasks_collect(void) {
    bool any = collect(&pools[POOL_REQUESTS]);
    return collect(&pools[POOL_RELEASES]) || any;
}

static void await_started(struct blocking_threads *pool) {
    pthread_mutex_lock(&pool->lock);
    for (uint64_t started = pool->started; pool->done < started;)
        pthread_cond_wait(&pool->progress, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void blocking_await_releases(void) { await_started(&pools[POOL_RELEASES]); }

/* Finishing a request may start a release, but never the other way round. */
void blocking_tasks_stop(void) {
    for (struct blocking_threads *pool = pools; pool < pools + POOL_END; pool++) {
        do
            await_started(pool);
        while (collect(pool));
        pthread_mutex_lock(&pool->lock);
        pool->stopping = true;
        pthread_mutex_unlock(&pool->lock);
        pthread_cond_broadcast(&pool->has_work);
        while (pool->count)
            pthread_join(pool->threads[--pool->count], NULL);
        pool->stopping = false;
    }
}
