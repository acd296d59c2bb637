/* What a conversion does to each tensor of a model, decided before anything is written. */
#pragma once

#include "client/ctl/checkpoint/checkpoint.h"
#include "client/ctl/checkpoint/scheme.h"
#include "client/ctl/checkpoint/step.h"

struct model_plan {
    struct model *model;
    const struct options *options;
    struct tensor_step *steps; /* one for each of the model's tensors, in order */
    bool dequantizes;
    json_t *quantization; /* the new config's, or NULL */
    const char *caution;  /* for the user, or NULL */
};

/* A plan that so far keeps every tensor. */
struct model_plan plan_create(struct model *model, const struct options *options);

/* One plan for each model. Refuses a conversion that would change nothing. NULL on failure. */
struct model_plan *plan_conversion(struct checkpoint *checkpoint, const struct options *options);

/* Chooses the weights to quantize, and refuses a model that would then load wrongly. One that is
 * not known is refused if it `is_main`, and otherwise stays as it is. */
bool plan_quantization(struct model_plan *plan, bool is_main);

/* Finds the weights that have scales, and sets `dequantizes` if there are any. Refuses a model that
 * is quantized in any way that would not be undone whole. */
bool plan_dequantization(struct model_plan *plan);

/* Whether most of the weights end up in the target type. */
bool plan_target_prevails(const struct model_plan *plan);
