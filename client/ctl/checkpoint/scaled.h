/* The quantized layouts that are read: finds the scales of a weight, and applies them. */
#pragma once

#include "client/ctl/checkpoint/scaled_tensor.h"
#include "client/ctl/stream/pipeline.h"

/* Whether it has the name of a weight, and a type that would need scales. */
bool may_be_codes(const struct tensor *tensor);

/* Refuses codes whose scales are missing, in an unknown layout, or not all there is to
 * undo. */
bool scaled_find(struct model *model, const struct tensor *tensor, struct scaled_tensor *scaled);

/* Adds the jobs that widen the weight. `job` gives the modes. */
bool scaled_add_jobs(const struct scaled_tensor *scaled, struct pipeline *pipeline, gpujob_job job,
                     const struct array *output);

/* Runs those jobs at once. */
bool scaled_apply(const struct scaled_tensor *scaled, gpujob_job job, const struct array *output,
                  gpujob_result *tallies);
