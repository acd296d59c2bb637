/* Runs jobs on arrays that lie in files or in GPU memory. The library cuts each into chunks, and
 * calls back to read and write them, so memory stays bounded. A few jobs run at once, so that the
 * start of one overlaps the end of another, and small ones go many at a time. */
#pragma once

#include "client/ctl/base/array.h"

/* A job with no kind writes its input as it is. */
#define COPY_JOB ((gpujob_job){0})

/* All zeros is empty. What is added belongs to the scope. */
struct pipeline {
    struct array_job *large, *small;
    uint64_t count, large_count, bytes; /* the last of operands in files */
};

/* The whole array, for a job in a pipeline. */
gpujob_array operand_of(const struct array *array);

/* An array that is NULL leaves the job's own operand. Messages name the input, or else the output.
 */
void pipeline_add(struct pipeline *pipeline, gpujob_job job, const struct array *output,
                  const struct array *input);

/* Adds to the counts in `tallies`, which may be NULL. A failure on data is reported for the first
 * job that has one. */
bool pipeline_run(const struct pipeline *pipeline, gpujob_result *tallies);

bool pipeline_run_one(gpujob_job job, const struct array *output, const struct array *input,
                      gpujob_result *tallies);
