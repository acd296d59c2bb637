/* The work of each kind of job. The `job` gives the modes. */
#pragma once

#include "client/ctl/stream/pipeline.h"

struct work copy_work(const struct array *output, const struct array *input);
struct work convert_work(gpujob_job job, const struct array *output, const struct array *input);

/* `count` values from the output's start, job.stride apart. */
struct work fill_work(gpujob_job job, const struct array *output, uint64_t count);

/* job.op and the tile say what to do. This may first widen the scales into `scratch`. */
bool scale_work(struct work *work, gpujob_job job, const struct array *output,
                const struct array *input, const struct array *scales, struct file *scratch);
