/* Experts that are stacked in three dimensions: one tensor for every expert's gate and up
 * projections, and one for the down projections. Loaders read quantized experts one by one. */
#pragma once

#include "client/ctl/checkpoint/model.h"

/* For such a tensor, the name that its first module has once it is split; else NULL. */
const char *experts_first_module(const struct tensor *tensor);

/* The weights X.experts.N.gate_proj.weight and so on, as views of the stack. */
bool experts_split(const struct model *model, const struct tensor *stack, struct tensor **matrices,
                   size_t *count);
