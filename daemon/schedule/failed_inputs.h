/* Fails the jobs that read what an earlier job of their client failed to write, by the rules of
 * proto/failed_writes.h. Other clients of a named buffer are never affected, since a failed job
 * leaves it unchanged. */
#pragma once

#include "daemon/client/admitted_job.h"

/* For a job whose turn has come. If it passes, what it overwrites may be read from now on. */
bool failed_inputs_check(const struct admitted_job *job, struct failure *failure);

/* Note what a job that failed was to write. One that was refused may be invalid in any way. */
void failed_inputs_add(const struct admitted_job *job, enum status status);
void failed_inputs_add_refused(struct client *client, const struct job *job, enum status status);

/* The client knew of the job's failure when it sent its job number `sequence`. */
void failed_inputs_know(struct client *client, uint64_t id, uint64_t sequence);

/* For a buffer that is about to be freed, or NULL. Its failures go too, if no job can still read
 * it. */
void failed_inputs_forget(struct client *client, const struct open_buffer *buffer);
