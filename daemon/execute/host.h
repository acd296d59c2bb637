/* Small jobs whose operands are all on the host, run on the loop by the CPU's kernels. Those give
 * the device's bits sooner than a launch could, and need no turn on a GPU that others keep busy.
 * Such a job is over when the call returns, so it is never in flight. */
#pragma once

#include "daemon/client/admitted_job.h"

void host_open(void);

/* Whether so many jobs like this one are done sooner here than in one launch. None that is starts
 * a thread. */
bool host_is_quicker(const struct admitted_job *job, uint64_t jobs);

/* Inline outputs last until the next call. */
bool host_run(struct admitted_job *job, struct tallies *tallies, struct failure *failure);
