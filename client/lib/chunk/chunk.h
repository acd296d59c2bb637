/* Runs a job whose plain operands are stored, or too large to travel in a message. It is cut into
 * chunks that each fit a host buffer, or its operands are gathered in private device memory where
 * it must take effect as one. Either way the results, tallies and offenders are one job's.
 *
 *   chunk → sparse, scale → reduce → whole → elements → pipeline → copy */
#pragma once

#include "client/lib/job/flight.h"

/* Runs the job to its end. It may unlock the link for a while. */
void chunks_run(struct flights *flights, struct buffers *buffers, const struct checked_job *job,
                gpujob_result *result);
