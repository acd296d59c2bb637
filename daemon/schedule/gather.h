/* Makes a crowd of the small adds that wait for one named target, and answers its members. Nothing
 * waits for company: a crowd is whatever queued up while the target was busy. */
#pragma once

#include "daemon/execute/crowd.h"

/* For a client on no list, whose first job suits a crowd and may start. Takes that job, the like
 * ones behind it, and those of the clients in the target's line, and returns the job that stands
 * for them. NULL, and takes nothing, if the job has no company. */
struct admitted_job *gather_crowd(struct client *client, uint64_t most_updates);

/* Gives each member its reply; or, where the crowd has failed without effect, its place in its
 * client's queue again. `tallies` is NULL for a failure. */
void gather_disperse(struct admitted_job *job, const struct tallies *tallies,
                     const struct failure *failure);
