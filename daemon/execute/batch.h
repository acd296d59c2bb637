/* Small jobs, many to a launch, which the loop starts and polls. Each of a few batches has a stream
 * and a pinned table of its own, so batches in flight are not ordered with each other. */
#pragma once

#include "daemon/execute/launch.h"

/* Succeeds only once the device has run a job. */
bool batches_open(struct failure *failure);
void batches_close(void);

/* An empty batch to fill, or NULL while all are in flight. */
struct launch *batch_vacant(void);
bool batch_is_full(const struct launch *launch);

/* False for a job whose journal must grow first. That blocks, which only a lane can afford. */
bool batch_can_take(const struct admitted_job *job);

/* Fails, and adds nothing, if a named buffer of the job cannot be used. */
bool batch_add(struct launch *launch, struct admitted_job *job, struct failure *failure);
void batch_start(struct launch *launch);

/* A batch that has ended, or NULL. */
struct launch *batch_ended(void);

/* When the oldest batch in flight was started, or NEVER. */
uint64_t batches_oldest(void);

/* Ends the batches in flight, for a device that will never finish them. */
void batches_abandon(const struct failure *failure);
