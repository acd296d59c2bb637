/* The quantized layouts that are read: finds the scales of a weight, and applies them. */
#pragma once

#include "client/ctl/checkpoint/model.h"
#include "client/ctl/stream/pipeline.h"

struct scaled_tensor {
    const struct tensor *codes;
    const struct tensor *scales; /* NULL if the tensor has none */
    uint64_t tile_rows, tile_columns;
    size_t matrix_count; /* of a stack in which each has its own scales; else 1 */
};

/* Whether it has the name of a weight, and a type that would need scales. */
bool may_be_codes(const struct tensor *tensor);

/* Refuses an FP8 tensor whose scales are missing, in an unknown layout, or not all there is to
 * undo. */
bool scaled_find(struct model *model, const struct tensor *tensor, struct scaled_tensor *scaled);

/* Makes matrix_count jobs. `job` gives the modes. */
bool scaled_jobs(const struct scaled_tensor *scaled, struct array_job *array_jobs, gpujob_job job,
                 const struct array *output, struct file *scratch);
