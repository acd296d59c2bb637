/* Small and medium jobs, many to a launch, which the loop starts and polls. Each batch has a stream
 * and a pinned table of its own, so batches in flight are not ordered with each other. Some are for
 * small jobs alone, and overtake all other work on the device.
 *
 * A job that depends on another of its batch is chained: it goes into a later wave, which the
 * device begins when the earlier ones have succeeded. */
#pragma once

#include "daemon/execute/launch.h"

/* Succeeds only once the device has run a job. */
bool batches_open(struct failure *failure);
void batches_close(void);

/* An empty batch to fill for a track, or NULL while all of those are in flight. */
struct launch *batch_vacant(enum track track);
bool batch_is_full(const struct launch *launch);

/* Whether a full batch may yet take this job, if it is the next of a chain. */
bool batch_can_stretch(const struct launch *launch, const struct admitted_job *job);

/* The batches for medium jobs that begin with one of the client's. */
unsigned batches_held(const struct client *client);

/* False for a job whose journal must grow first, or that has exact totals to start afresh. Those
 * block, which only a lane can afford. */
bool batch_can_take(const struct admitted_job *job);
bool batch_can_chain(const struct launch *launch, const struct admitted_job *job);

/* The jobs that are added from now on follow all that were added before. */
void batch_begin_wave(struct launch *launch);

/* Fails, and adds nothing, if a named buffer of the job cannot be used. */
bool batch_add(struct launch *launch, struct admitted_job *job, struct failure *failure);

/* For a job that the batch has held before, and did not run. */
void batch_add_again(struct launch *launch, struct admitted_job *job);
void batch_start(struct launch *launch);

/* A batch that has ended, or NULL. */
struct launch *batch_ended(void);

/* When the oldest batch in flight was started, or NEVER. */
uint64_t batches_oldest(void);

/* Ends the batches in flight, for a device that will never finish them. */
void batches_abandon(const struct failure *failure);
