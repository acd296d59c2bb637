/* From a validated job to a task: its slices become addresses in the client's buffers, and its size
 * decides how it gets to the device. */
#pragma once

#include "daemon/client/admitted_job.h"

/* Sets all of `job` that follows from `asked`; its client must be set. */
bool resolve_job(const struct job *asked, struct message *message, struct admitted_job *job,
                 struct failure *failure);

/* The same for a job that differs from `last`, which still waits in its queue, in no more than its
 * id, offsets and data. It needs no validation but of its slices. False if those are wrong, or if
 * the data must be validated too. */
bool resolve_alike(const struct job *asked, const struct admitted_job *last,
                   struct admitted_job *job);
