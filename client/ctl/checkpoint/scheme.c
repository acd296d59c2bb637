#include "client/ctl/checkpoint/scheme.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/stream/array_job.h"

/* Despite the name weight_scale_inv, all scales multiply. */
static const struct scheme SCHEMES[SCALE_NONE] = {
    [SCALE_TENSOR] = {"--scale tensor", 0, 0, "_scale", "tensor"},
    [SCALE_ROW] = {"--scale row", 1, 0, "_scale", "channel"},
    [SCALE_BLOCK] = {"--scale block", FP8_BLOCK, FP8_BLOCK, "_scale_inv", NULL},
};

/* To transformers: every module outside the numbered blocks, whatever a head is called. */
static const char OUTSIDE_BLOCKS[] = "(?!.*\\.[0-9]+\\.).*";

const struct scheme *scheme_of(enum scale_kind kind) {
    return kind == SCALE_NOT_GIVEN || kind == SCALE_NONE ? NULL : &SCHEMES[kind];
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
    if (weight->type != GPUJOB_F32 && weight->type != GPUJOB_F16 && weight->type != GPUJOB_BF16)
        return refuse("%s: only f32, f16 and bf16 are quantized, not %s; convert it first",
                      weight->name, gpujob_type_name(weight->type));
    const uint64_t *sizes = weight->shape.sizes;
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
    tensors[0] = beside(weight, "", GPUJOB_E4M3FN, weight->array.shape);
    tensors[1] =
        beside(weight, scheme->scales_suffix, GPUJOB_F32,
               scheme->tile_rows ? shape_of_matrix(parts_of(sizes[0], scheme->tile_rows), across)
                                 : shape_of_vector(1));
    return 2;
}

bool scheme_job(const struct scheme *scheme, struct array_job *array_job,
                const struct tensor *tensors, const struct array *weight, struct file *scratch) {
    gpujob_job job = {.op = GPUJOB_QUANTIZE,
                      .tile_rows = scheme->tile_rows,
                      .tile_columns = scheme->tile_columns};
    return scale_job(array_job, job, &tensors[0].array, weight, &tensors[1].array, scratch);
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

static json_t *arguments(bool dynamic, const char *strategy) {
    return json_pack("{s:i, s:s, s:b, s:b, s:s}", "num_bits", 8, "type", "float", "symmetric", true,
                     "dynamic", dynamic, "strategy", strategy);
}

/* The targets decide. SGLang also wants each of its other layers in `ignore`. */
json_t *scheme_config(const struct scheme *scheme, struct module_lists lists) {
    if (!scheme->strategy)
        return fp8_config(lists);
    json_t *group = json_pack("{s:O, s:o, s:o}", "targets", lists.targets, "weights",
                              arguments(false, scheme->strategy), "input_activations",
                              arguments(true, "token"));
    return json_pack("{s:s, s:s, s:s, s:{s:o}, s:o}", "quant_method", "compressed-tensors",
                     "format", "float-quantized", "quantization_status", "compressed",
                     "config_groups", "group_0", group, "ignore",
                     joined(lists.wide_modules, lists.wide_expert_patterns));
}
