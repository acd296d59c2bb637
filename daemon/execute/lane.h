/* Jobs that run alone. A lane is a thread with a stream of its own, so the lanes' chunks interleave
 * on the device. Only the loop calls these. */
#pragma once

#include "daemon/execute/launch.h"

enum { LANES = 8 };

bool lanes_open(struct failure *failure);
void lanes_close(void);

/* NULL while all are busy. */
struct launch *lane_vacant(void);

/* `ahead` is NULL, or a lane that lane_can_follow allows. The job then uploads its updates at once,
 * and runs when that lane's job has ended. */
void lane_start(struct launch *launch, struct admitted_job *job, const struct launch *ahead);

/* Whether it pays, and changes no result, to start a job early behind one that is in its way. */
bool lane_can_follow(const struct admitted_job *job, const struct admitted_job *ahead);

/* A lane whose job has ended, or NULL. */
struct launch *lane_ended(void);

/* `lane` is below LANES. Its job is NULL while it is vacant. */
const struct admitted_job *lane_job(unsigned lane);

/* Asks the job to stop at its next chunk. */
void lane_cancel(unsigned lane);

struct lane_times {
    uint64_t newest_start;    /* of the running jobs, or 0 */
    uint64_t oldest_progress; /* or NEVER */
};

struct lane_times lanes_times(void);

/* Ends the running jobs, for a device that will never finish them. */
void lanes_abandon(const struct failure *failure);
