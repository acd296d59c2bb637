/* What a conversion does to one tensor. */
#pragma once

#include "client/ctl/checkpoint/scaled.h"
#include "client/ctl/checkpoint/scheme.h"

enum action { ACTION_KEEP, ACTION_CAST, ACTION_QUANTIZE, ACTION_DEQUANTIZE, ACTION_DROP };

struct tensor_step {
    const struct tensor *tensor;
    const char *label;
    enum action action;
    const char *reason;          /* why it is kept */
    struct scaled_tensor scaled; /* to dequantize */
    struct weight *matrices;     /* to quantize: the tensor itself, or the experts in it */
    size_t matrix_count;
};

static inline bool step_converts(const struct tensor_step *step) {
    return step->action != ACTION_KEEP && step->action != ACTION_DROP;
}

/* Keeps a tensor of an unknown type, or that --only or --except leaves out; true if it did. */
bool keep_unchosen(struct tensor_step *step, const struct options *options);
