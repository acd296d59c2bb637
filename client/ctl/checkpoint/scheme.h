/* The quantized layouts that are written: the tensors that stand for a weight, and the
 * quantization_config by which transformers, vLLM and SGLang read them. */
#pragma once

#include "client/ctl/format/safetensors.h"
#include "client/ctl/options.h"
#include "client/ctl/stream/pipeline.h"

enum { FP8_BLOCK = 128, MX_BLOCK = 32, SCHEME_MAX_TENSORS = 3 };

struct scheme {
    const char *option; /* that asks for it */
    gpujob_format format;
    unsigned tile_rows, tile_columns; /* 0 for the whole axis */
    unsigned bits;
    gpujob_type code_type, scale_type; /* no scale type stands for the weight's */
    const char *scales_suffix;
    /* In compressed-tensors' config; NULL for the method "fp8", and for wide activations. */
    const char *layout, *strategy, *activations;
    bool misloads_experts; /* in transformers, as it stacks them */
};

/* A matrix to quantize. */
struct weight {
    struct tensor tensor;
    const char *fusion; /* the same for those that share a global scale */
    float largest;      /* its own largest magnitude, if it has a fusion */
};

/* JSON arrays that belong to the scope. */
struct module_lists {
    json_t *targets, *wide_expert_patterns; /* regular expressions */
    json_t *wide_modules, *wide_experts;    /* names */
    bool quantizes_outside_blocks;
};

/* NULL where the kind asks for no scales. */
const struct scheme *scheme_of(enum scale_kind kind);

/* Refuses a cast of a checkpoint to FP8 that says nothing of scales. */
bool check_scale_is_chosen(enum scale_kind kind, gpujob_type target);

/* Refuses a weight that cannot take the scheme, or that then would not load, if it `is_loaded`. */
bool scheme_check(const struct scheme *scheme, const struct array *weight, bool is_loaded);

/* The names, types and shapes of the tensors that stand for a weight. Returns how many. */
size_t scheme_describe(const struct scheme *scheme, const struct tensor *weight,
                       struct tensor *tensors);

/* Fills those tensors, once they have their places: the last at once, and the rest by a job that it
 * adds. `largest` is the largest magnitude of the matrices that share its global scale. */
bool scheme_add_job(const struct scheme *scheme, struct pipeline *pipeline, gpujob_job job,
                    const struct tensor *tensors, const struct array *matrix, float largest);

/* Adds a job that quantizes or dequantizes one matrix. It has its op, format, tile and scales. */
void add_scale_job(struct pipeline *pipeline, gpujob_job job, struct array output,
                   struct array input);

/* The type in which a model must load, or 0 for any: compressed-tensors widens every format whose
 * scales are bytes to bf16. */
static inline gpujob_type scheme_model_type(const struct scheme *scheme) {
    return scheme->scale_type && gpujob_type_size(scheme->scale_type) == 1 ? GPUJOB_BF16 : 0;
}

/* A new quantization_config. */
json_t *scheme_config(const struct scheme *scheme, struct module_lists lists);
