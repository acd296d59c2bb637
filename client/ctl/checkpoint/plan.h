/* What a conversion does to each tensor of a model, decided before anything is written. */
#pragma once

#include "client/ctl/checkpoint/checkpoint.h"
#include "client/ctl/checkpoint/scaled.h"
#include "client/ctl/checkpoint/scheme.h"

enum action { ACTION_KEEP, ACTION_CAST, ACTION_QUANTIZE, ACTION_DEQUANTIZE, ACTION_DROP };

struct tensor_step {
    const struct tensor *tensor;
    const char *label;
    bool is_chosen; /* by --only and --except */
    enum action action;
    const char *reason;          /* why it is kept */
    struct scaled_tensor scaled; /* to dequantize */
    struct weight *matrices;     /* to quantize: the tensor itself, or the experts in it */
    size_t matrix_count;
};

struct model_plan {
    struct model *model;
    const struct options *options;
    const struct scheme *scheme;     /* NULL unless it quantizes */
    struct tensor_step *steps, *end; /* one for each of the model's tensors, in order */
    bool dequantizes;
    json_t *quantization; /* the new config's, or NULL */
    const char *caution;  /* for the user, or NULL */
};

static inline bool step_converts(const struct tensor_step *step) {
    return step->action != ACTION_KEEP && step->action != ACTION_DROP;
}

/* Keeps a tensor of an unknown type, or that --only or --except leaves out; true if it did. */
static inline bool keep_unchosen(struct tensor_step *step) {
    if (step->tensor->unknown_type)
        step->reason = "of a type that is not known, so copied unchecked";
    else if (!step->is_chosen)
        step->reason = "left out by --only or --except";
    return step->reason;
}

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
