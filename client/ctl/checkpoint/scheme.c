#include "client/ctl/checkpoint/scheme.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/scaled_tensor.h"

#include <inttypes.h>

/* Despite the name weight_scale_inv, all scales multiply. */
static const struct scheme SCHEMES[SCALE_END] = {
    /* clang-format off */
    [SCALE_TENSOR] = {"--scale tensor", GPUJOB_FP8, 0, 0, 8, GPUJOB_E4M3FN, GPUJOB_F32, "_scale",
                      "float-quantized", "tensor", .activations = "token"},
    [SCALE_ROW] = {"--scale row", GPUJOB_FP8, 1, 0, 8, GPUJOB_E4M3FN, GPUJOB_F32, "_scale",
                   "float-quantized", "channel", .activations = "token"},
    [SCALE_BLOCK] = {"--scale block", GPUJOB_FP8, FP8_BLOCK, FP8_BLOCK, 8, GPUJOB_E4M3FN, GPUJOB_F32,
                     .scales_suffix = "_scale_inv"},
    [SCALE_NVFP4] = {"--to nvfp4", GPUJOB_NVFP4, 1, 16, 4, GPUJOB_U8, GPUJOB_E4M3FN, "_scale",
                     "nvfp4-pack-quantized", "tensor_group", .misloads_experts = true},
    [SCALE_MXFP4] = {"--to mxfp4", GPUJOB_MXFP4, 1, MX_BLOCK, 4, GPUJOB_U8, GPUJOB_U8, "_scale",
                     "mxfp4-pack-quantized", .strategy = "group"},
    [SCALE_MXFP8] = {"--to mxfp8", GPUJOB_MXFP8, 1, MX_BLOCK, 8, GPUJOB_E4M3FN, GPUJOB_U8, "_scale",
                     "mxfp8-quantized", "group", "group", .misloads_experts = true},
    [SCALE_W4A16] = {"--to w4a16", GPUJOB_INT4, 1, 128, 4, GPUJOB_I32, 0, "_scale",
                     "pack-quantized", .strategy = "group"},
    [SCALE_W8A8] = {"--to w8a8", GPUJOB_INT8, 1, 0, 8, GPUJOB_I8, 0, "_scale",
                    "int-quantized", "channel", "token", .misloads_experts = true},
    /* clang-format on */
};

/* To transformers: every module outside the numbered blocks, whatever a head is called. */
static const char OUTSIDE_BLOCKS[] = "(?!.*\\.[0-9]+\\.).*";

const struct scheme *scheme_of(enum scale_kind kind) {
    return SCHEMES[kind].option ? &SCHEMES[kind] : NULL;
}

bool check_scale_is_chosen(enum scale_kind kind, gpujob_type target) {
    return kind != SCALE_NOT_GIVEN || !is_fp8(target) ||
           misuse("weights in FP8 need scales: give --to e4m3fn with --scale row, block or tensor, "
                  "or --scale none for a bare cast");
}

bool scheme_check(const struct scheme *scheme, const struct array *weight, bool is_loaded) {
    if (weight->shape.rank != 2 || weight->shape.count == 0)
        return refuse("%s: scales are for a matrix, and its shape is %s", weight->name,
                      shape_text(weight->shape));
    if (!is_held_by_f32(weight->type))
        return refuse("%s: only f32, f16 and bf16 are quantized, not %s; convert it first",
                      weight->name, gpujob_type_name(weight->type));
    const uint64_t *sizes = weight->shape.sizes;
    uint64_t block = scheme->tile_columns ? scheme->tile_columns : BLOCK_MULTIPLE;
    if (scheme->format != GPUJOB_FP8)
        return sizes[1] % block == 0 ||
               refuse("%s: %s needs rows of a multiple of %" PRIu64 " values, and its shape is %s; "
                      "choose another format, or leave it out with --except",
                      weight->name, scheme->option, block, shape_text(weight->shape));
    return !is_loaded || !scheme->tile_columns ||
           (sizes[0] % scheme->tile_rows == 0 && sizes[1] % scheme->tile_columns == 0) ||
           refuse("%s: %d does not divide its shape %s, so block scales would load wrongly; use "
                  "--scale row",
                  weight->name, FP8_BLOCK, shape_text(weight->shape));
}

static struct tensor beside(const struct tensor *weight, const char *suffix, gpujob_type type,
                            struct shape shape) {
    const char *name = scope_print("%s%s", weight->name, suffix);
    return (struct tensor){name, .array = {name, type, .shape = shape}};
}

size_t scheme_describe(const struct scheme *scheme, const struct tensor *weight,
                       struct tensor *tensors) {
    const uint64_t *sizes = weight->array.shape.sizes;
    uint64_t across = scheme->tile_columns ? parts_of(sizes[1], scheme->tile_columns) : 1;
    uint64_t in_element = 8 * gpujob_type_size(scheme->code_type) / scheme->bits;
    tensors[0] = beside(weight, in_element > 1 ? "_packed" : "", scheme->code_type,
                        shape_of_matrix(sizes[0], sizes[1] / in_element));
    tensors[1] = beside(
        weight, scheme->scales_suffix, scheme->scale_type ? scheme->scale_type : weight->array.type,
        scheme->tile_rows ? shape_of_matrix(parts_of(sizes[0], scheme->tile_rows), across)
                          : shape_of_vector(1));
    if (scheme->format == GPUJOB_NVFP4)
        tensors[2] = beside(weight, "_global_scale", GPUJOB_F32, shape_of_vector(1));
    else if (scheme->format == GPUJOB_INT4)
        tensors[2] = beside(weight, "_shape", GPUJOB_I64, shape_of_vector(2));
    else
        return 2;
    return 3;
}

void add_scale_job(struct pipeline *pipeline, gpujob_job job, struct array output,
                   struct array input) {
    struct array *codes = job.op == GPUJOB_DEQUANTIZE ? &input : &output;
    job.kind = GPUJOB_SCALE;
    /* Any other job takes all the values as one row: it has one scale, or blocks within rows. */
    if (job.format == GPUJOB_FP8 && input.shape.rank == 2) {
        job.outer = input.shape.sizes[0];
        job.length = input.shape.sizes[1];
        job.inner = 1;
    }
    /* Checkpoints keep packed codes in integers of other types. */
    if (!is_fp8(codes->type) && job.format != GPUJOB_INT8) {
        codes->shape = shape_of_vector(array_bytes(codes));
        codes->type = GPUJOB_U8;
    }
    pipeline_add(pipeline, job, &output, &input);
}

bool scheme_add_job(const struct scheme *scheme, struct pipeline *pipeline, gpujob_job job,
                    const struct tensor *tensors, const struct array *matrix, float largest) {
    job.op = GPUJOB_QUANTIZE;
    job.format = scheme->format;
    job.tile_rows = scheme->tile_rows;
    job.tile_columns =
        scheme->format == GPUJOB_INT8 ? matrix->shape.sizes[1] : scheme->tile_columns;
    job.aux = operand_of(&tensors[1].array);
    if (scheme->format == GPUJOB_NVFP4)
        job.index = gpujob_global_scale(largest);
    add_scale_job(pipeline, job, tensors[0].array, *matrix);
    if (scheme->format == GPUJOB_NVFP4)
        return array_write(&tensors[2].array, 0, 1, &job.index.bits);
    return scheme->format != GPUJOB_INT4 ||
           array_write(&tensors[2].array, 0, 2, matrix->shape.sizes);
}

static json_t *joined(json_t *one, json_t *other) {
    json_t *both = json_copy(one);
    json_array_extend(both, other);
    return both;
}

/* This method can only list what is wide. The servers read ignored_layers, as plain names. */
static json_t *fp8_config(struct module_lists lists) {
    json_t *names = joined(lists.wide_modules, lists.wide_experts), *patterns = json_copy(names);
    if (!lists.quantizes_outside_blocks)
        json_array_append_new(patterns, json_string(OUTSIDE_BLOCKS));
    return json_pack("{s:s, s:s, s:[ii], s:o, s:o}", "quant_method", "fp8", "activation_scheme",
                     "dynamic", "weight_block_size", FP8_BLOCK, FP8_BLOCK, "modules_to_not_convert",
                     patterns, "ignored_layers", names);
}

static json_t *arguments(const struct scheme *scheme, bool dynamic, const char *strategy) {
    bool is_integer = scheme->format == GPUJOB_INT4 || scheme->format == GPUJOB_INT8;
    const char *scale_type = scheme->scale_type == GPUJOB_E4M3FN ? "torch.float8_e4m3fn"
                             : scheme->scale_type == GPUJOB_U8   ? "torch.uint8"
                                                                 : NULL;
    json_t *group = scheme->tile_columns ? json_integer((json_int_t)scheme->tile_columns) : NULL;
    return json_pack("{s:i, s:s, s:b, s:b, s:s, s:o*, s:s*}", "num_bits", (int)scheme->bits, "type",
                     is_integer ? "int" : "float", "symmetric", true, "dynamic", dynamic,
                     "strategy", strategy, "group_size", group, "scale_dtype", scale_type);
}

/* The targets decide. SGLang also wants each of its other layers in `ignore`. */
json_t *scheme_config(const struct scheme *scheme, struct module_lists lists) {
    if (!scheme->strategy)
        return fp8_config(lists);
    json_t *group =
        json_pack("{s:O, s:o, s:o*, s:s}", "targets", lists.targets, "weights",
                  arguments(scheme, false, scheme->strategy), "input_activations",
                  scheme->activations ? arguments(scheme, true, scheme->activations) : NULL,
                  "format", scheme->layout);
    return json_pack("{s:s, s:s, s:s, s:{s:o}, s:o}", "quant_method", "compressed-tensors",
                     "format", scheme->layout, "quantization_status", "compressed", "config_groups",
                     "group_0", group, "ignore",
                     joined(lists.wide_modules, lists.wide_expert_patterns));
}
