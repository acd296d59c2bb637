/* Runs one job to its end in the calling thread: on a connection, or with none in this process. */
#pragma once

#include "queue.h"

/* The job's own failure is in `result`, and no exception. If the job has a tag, such a failure
 * fails the readers of its outputs until the tag is acknowledged. */
bool single_run(struct planned_job *job, struct connection *connection, double deadline,
                gpujob_result *result);

/* Where a job only reads its stand-ins and they are on the host, puts their copies in their place,
 * so that it can be queued. */
bool single_copy_inputs(struct planned_job *job, struct connection *connection, double deadline);
