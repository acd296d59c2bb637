/* From a validated job to a task: its slices become addresses in the client's buffers, and its size
 * decides how it gets to the device. */
#pragma once

#include "daemon/client/admitted_job.h"

/* Sets all of `job` that follows from `asked`; its client must be set. */
bool resolve_job(const struct job *asked, struct message *message, struct admitted_job *job,
                 struct failure *failure);
