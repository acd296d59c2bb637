#include "daemon/execute/lane.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "daemon/execute/lane_run.h"

/* Waking a thread costs more than a medium job, so a lane first waits awake for the next. */
static const uint64_t SPIN_TIME = 200 * MICROSECONDS;

/* Of task_cost. A follower's cancel is answered only when its wait ends, so that must be short. */
static const uint64_t MOST_FOLLOWED_COST = 16ULL << 30;

struct lane_watcher {
    struct watcher watcher;
    struct lane *lane;
};

static struct lane {
    struct launch launch; /* first, so that the launch is the lane; the loop's own */
    struct admitted_job *job;
    struct outcome outcome;
    char *arena;
    const struct launch *ahead; /* until that has ended, and has_job is posted again */

    pthread_t thread;
    sem_t has_job; /* hands `run` to the thread, and `finished` hands it back */
    atomic_bool finished, cancelled, closing;
    bool follows; /* whether it began with one ahead, which only the loop may look at */
    _Atomic uint64_t progress;
    struct lane_run run;
    uint64_t deadline;
    struct lane_watcher watcher, firm_watcher;
} lanes[LANES];

static unsigned running; /* so that a turn of the loop need not look at each lane */

static bool note_progress(struct watcher *watcher) {
    ((struct lane_watcher *)watcher)->lane->progress = clock_read();
    return true;
}

static bool may_proceed(struct watcher *watcher) {
    struct lane *lane = ((struct lane_watcher *)watcher)->lane;
    return note_progress(watcher) && !lane->cancelled && lane->progress < lane->deadline;
}

static void await_job(struct lane *lane) {
    for (uint64_t end = clock_read() + SPIN_TIME; clock_read() < end; sched_yield())
        if (sem_trywait(&lane->has_job) == 0)
            return;
    while (sem_wait(&lane->has_job) != 0)
        continue;
}

static void *lane_thread(void *argument) {
    struct lane *lane = argument;
    pthread_setname_np(pthread_self(), "lane");
    for (await_job(lane); !lane->closing; await_job(lane)) {
        if (lane->follows) {
            lane_run_upload(&lane->run);
            await_job(lane);
        }
        if (lane->follows && lane->cancelled)
            lane_run_withdraw(&lane->run);
        else
            lane_run_job(&lane->run);
        lane->finished = true;
        loop_wake();
    }
    return NULL;
}

/* The first vacant lane is the likeliest to be awake. */
struct launch *lane_vacant(void) {
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        if (!lane->launch.count)
            return &lane->launch;
    return NULL;
}

/* The job ahead must be another client's, whose failure cannot fail this one. */
bool lane_can_follow(const struct admitted_job *job, const struct admitted_job *ahead) {
    const struct task *task = &job->task;
    return task->recipe.kind == KIND_ATOMIC && !device->runs_on_host && job->deadline == NEVER &&
           (task->index.memory == MEMORY_HOST || task->input.memory == MEMORY_HOST) &&
           job->written_roles == job->named_roles && ahead->launch && ahead->track >= TRACK_LANE &&
           !ahead->crowd && ahead->client != job->client &&
           MAX(job->cost, ahead->cost) <= MOST_FOLLOWED_COST;
}

void lane_start(struct launch *launch, struct admitted_job *job, const struct launch *ahead) {
    struct lane *lane = (struct lane *)launch;
    lane->ahead = ahead;
    lane->follows = ahead;
    launch_add(launch, job);
    launch->failure.status = STATUS_OK;
    lane->run.spare_arena = job_place_inline(job, lane->arena);
    lane->run.task = job->task;
    lane->run.named = job_as_named(job);
    lane->run.roles_written_in_place = job->written_roles & job->buffer_roles & ~job->scratch_roles;
    lane->run.scratch_roles = job->scratch_roles;
    lane->run.user = job->client->user;
    lane->deadline = job->deadline;
    lane->progress = launch->started = loop_now;
    lane->finished = lane->cancelled = false;
    metrics.alone++;
    running++;
    sem_post(&lane->has_job);
}

static void release_followers(const struct launch *ended) {
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        if (lane->ahead == ended) {
            lane->ahead = NULL;
            lane->progress = loop_now;
            sem_post(&lane->has_job);
        }
}

static bool has_ended(struct lane *lane) {
    struct failure *failure = &lane->launch.failure;
    if (failure->status || !lane->finished)
        return failure->status;
    release_followers(&lane->launch);
    lane->outcome.tallies = lane->run.tallies;
    *failure = lane->run.failure;
    if (failure->status == STATUS_CANCELLED && !lane->cancelled) {
        fail(failure, STATUS_TIMED_OUT, "the job's deadline passed while it ran");
        failure->stage = STAGE_EXECUTE;
        failure->effect = lane->run.failure.effect;
    }
    return true;
}

struct launch *lane_ended(void) {
    for (struct lane *lane = lanes; running && lane < lanes + LANES; lane++)
        if (lane->launch.count && has_ended(lane)) {
            running--;
            return &lane->launch;
        }
    return NULL;
}

const struct admitted_job *lane_job(unsigned lane) {
    return lanes[lane].launch.count ? lanes[lane].job : NULL;
}

void lane_cancel(unsigned lane) { lanes[lane].cancelled = true; }

struct lane_times lanes_times(void) {
    struct lane_times times = {0, NEVER};
    for (struct lane *lane = lanes; running && lane < lanes + LANES; lane++) {
        if (!lane->launch.count || lane->ahead)
            continue;
        uint64_t progress = lane->progress;
        times.oldest_progress = MIN(times.oldest_progress, progress);
        times.newest_start = MAX(times.newest_start, lane->launch.started);
    }
    return times;
}

void lanes_abandon(const struct failure *failure) {
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
        lane->launch.failure = *failure;
}

bool lanes_open(struct failure *failure) {
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        lane->launch = (struct launch){.jobs = &lane->job, .outcomes = &lane->outcome};
        lane->watcher = (struct lane_watcher){{may_proceed}, lane};
        lane->firm_watcher = (struct lane_watcher){{note_progress}, lane};
        lane->run.watcher = &lane->watcher.watcher;
        lane->run.firm_watcher = &lane->firm_watcher.watcher;
        sem_init(&lane->has_job, 0, 0);
        lane->arena = pinned_map(-1, MOST_ARENA_BYTES, failure);
        if (!lane->arena || !stream_open(false, &lane->run.stream, failure))
            return false;
        errno = pthread_create(&lane->thread, NULL, lane_thread, lane);
        if (errno)
            return fail_with_errno(failure, "gpujobd cannot start a thread");
    }
    return true;
}

void lanes_close(void) {
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        lane->closing = true;
        sem_post(&lane->has_job);
        pthread_join(lane->thread, NULL);
        device->stream_close(lane->run.stream);
        pinned_unmap(lane->arena, MOST_ARENA_BYTES);
    }
}
