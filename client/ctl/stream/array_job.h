/* Each kind of job on whole arrays. The `job` gives the modes. */
#pragma once

#include "client/ctl/stream/pipeline.h"

struct array_job copy_job(const struct array *output, const struct array *input);
struct array_job convert_job(gpujob_job job, const struct array *output, const struct array *input);

/* `count` values from the output's start, job.stride apart. */
struct array_job fill_job(gpujob_job job, const struct array *output, uint64_t count);

/* job.op, the format and the tile say what to do. This may first widen the scales into `scratch`.
 */
bool scale_job(struct array_job *array_job, gpujob_job job, const struct array *output,
               const struct array *input, const struct array *scales, struct file *scratch);
