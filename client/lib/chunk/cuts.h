/* The ways to run a job in chunks: the caller's, or a step toward it. Each calls only those above
 * it here, and adds to the run's total. */
#pragma once

#include "client/lib/chunk/pipeline.h"

/* elements.c: a convert, a fill of plain memory, or a scale job whose one scale is given. */
void run_elements(struct chunked_run *run, const struct checked_job *job);
void run_copy(struct chunked_run *run, gpujob_array output, gpujob_array input);

/* whole.c: any job, as one. */
void run_whole(struct chunked_run *run, const struct checked_job *job);

/* Private device memory to the end of the block; or NULL, and the run has failed. */
gpujob_buffer *make_scratch(struct chunked_run *run, uint64_t bytes);
void destroy_scratch(gpujob_buffer **scratch);
#define SCRATCH __attribute__((cleanup(destroy_scratch))) gpujob_buffer *

void run_reduce(struct chunked_run *run, const struct checked_job *job);
void run_scale(struct chunked_run *run, const struct checked_job *job);

/* Whether an atomic job has so few updates that only what they touch should be copied. */
bool is_sparse(const struct checked_job *job);
void run_sparse(struct chunked_run *run, const struct checked_job *job);
