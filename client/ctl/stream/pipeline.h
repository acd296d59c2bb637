/* Runs jobs on arrays that lie in files or in GPU memory. The library cuts each into chunks, and
 * calls back to read and write them, so memory stays bounded. A few jobs run at once, so that the
 * start of one overlaps the end of another. */
#pragma once

#include "client/ctl/base/array.h"

/* One job on whole arrays. They must outlast it, and one that is NULL leaves the job's operand. */
struct array_job {
    const char *name;
    gpujob_job job; /* with no kind, the input is written as it is */
    const struct array *input, *output, *aux;
};

/* Adds to the counts in `tallies`, which may be NULL. A failure on data is reported for the first
 * job that has one. */
bool pipeline_run(const struct array_job *array_jobs, size_t count, gpujob_result *tallies);
