/* What a checkpoint's tensors stand for: each quantized weight with its scales applied. */
#pragma once

#include "client/ctl/checkpoint/plan.h"

struct tensor_values {
    const char *label;
    const struct model *model;
    struct scaled_tensor scaled; /* with no scales, `codes` is a plain tensor */
};

struct checkpoint_values {
    struct tensor_values *items;
    size_t count;
    json_t *positions; /* each label's place in `items` */
};

/* Refuses a quantization that cannot be undone. */
bool values_of_checkpoint(struct checkpoint_values *values, struct checkpoint *checkpoint);

/* Splits the stacks of experts that `other` lacks, since quantizing splits them. */
bool values_split_stacks(struct checkpoint_values *values, const struct checkpoint_values *other);

const struct tensor_values *values_find(const struct checkpoint_values *values, const char *label);

/* A quantized weight is widened into a scratch file, which lasts as long as the scope. */
bool values_as_array(const struct tensor_values *values, struct array *array);
