/* Jobs that begin and end together: a batch, or the one job of a lane. The scheduler fills a vacant
 * launch and starts it. Once it has ended, the scheduler takes each job's result, and then makes it
 * vacant again. Nothing here orders jobs or answers them. */
#pragma once

#include "daemon/client/admitted_job.h"

struct launch {
    struct admitted_job **jobs;
    const struct outcome *outcomes; /* of each job, once the launch has ended without a failure */
    uint32_t count;                 /* 0 while it is vacant */
    uint32_t wave;                  /* the slot at which its last wave begins */
    uint64_t started;
    struct failure failure; /* of all its jobs, where the status is not STATUS_OK */

    /* The scheduler's: */
    struct reservation *reservations;
    struct client *waiters;
};

static inline void launch_add(struct launch *launch, struct admitted_job *job) {
    job->launch = launch;
    job->slot = launch->count++;
    launch->jobs[job->slot] = job;
}

/* Of a launch that has ended: how many jobs have a result. Waves after a failure have not run. */
uint32_t launch_results(const struct launch *launch);

/* For each job that has a result, once: its tallies, or NULL and why it failed. */
const struct tallies *launch_take_result(const struct admitted_job *job, struct failure *failure);

/* For any other job that is not to be started again. */
void launch_drop(const struct admitted_job *job);
