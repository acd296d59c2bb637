#include "client/ctl/checkpoint/scaled.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/packed.h"
#include "client/ctl/checkpoint/scheme.h"
#include "client/ctl/checkpoint/settings.h"

#include <math.h>

/* The scales of X.weight follow its name, or take the place of "weight". All of them multiply. */
static const char *const SCALE_SUFFIXES[] = {"_scale", "_scale_inv"};
static const char *const SCALE_SIBLINGS[] = {"scale", "scale_weight", "qscale_weight"};

/* Each changes what a weight means, in a way that is not undone. */
static const char *const FOREIGN_SIBLINGS[] = {
    "scales",       "weight_scales",  "weight_scale_2", "weight_global_scale", "weight_zero_point",
    "weight_g_idx", "pre_quant_scale"};

bool may_be_codes(const struct tensor *tensor) {
    gpujob_type type = tensor->array.type;
    return tensor->array.shape.rank > 1 && (!gpujob_type_is_float(type) || is_fp8(type)) &&
           type != GPUJOB_BOOL && (strstr(tensor->name, "weight") || strstr(tensor->name, "proj"));
}

static bool take_scales(struct scaled_tensor *scaled, const struct tensor *scales) {
    if (scales && scaled->scales)
        return refuse("%s: has two sets of scales", scaled->codes->array.name);
    scaled->scales = scales ? scales : scaled->scales;
    return true;
}

static bool find_scales(const struct model *model, struct scaled_tensor *scaled) {
    const char *name = scaled->codes->name;
    for (size_t i = 0; i < COUNT_OF(SCALE_SUFFIXES); i++)
        if (!take_scales(scaled, model_find(model, scope_print("%s%s", name, SCALE_SUFFIXES[i]))))
            return false;
    if (strcmp(last_part_of(name), "weight") != 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(SCALE_SIBLINGS); i++)
        if (!take_scales(scaled, model_find_sibling(model, name, SCALE_SIBLINGS[i])))
            return false;
    return true;
}

static bool check_siblings(const struct model *model, const struct scaled_tensor *scaled) {
    const char *name = scaled->codes->name;
    for (size_t i = 0; matches("weight*", last_part_of(name)) && i < COUNT_OF(FOREIGN_SIBLINGS);
         i++) {
        const struct tensor *sibling = model_find_sibling(model, name, FOREIGN_SIBLINGS[i]);
        if (sibling && sibling != scaled->global_scale && sibling != scaled->codes)
            return refuse("%s: is not a known layout of scales, so %s cannot be undone; use the "
                          "tool that made it",
                          sibling->array.name, name);
    }
    return true;
}

static bool try_tile(struct scaled_tensor *scaled, const uint64_t matrix[2], const uint64_t grid[2],
                     uint64_t rows, uint64_t columns) {
    scaled->tile_rows = rows;
    scaled->tile_columns = columns;
    return parts_of(matrix[0], rows) == grid[0] && parts_of(matrix[1], columns) == grid[1];
}

/* The tile is one that the config names, or else the whole, a row, a column or a usual block. */
static bool find_tile(const struct model *model, struct scaled_tensor *scaled,
                      const uint64_t matrix[2], const uint64_t grid[2]) {
    json_t *tiles = scope_json(settings_tiles(model)), *tile;
    size_t i;
    json_array_foreach (tiles, i, tile)
        if (try_tile(scaled, matrix, grid, (uint64_t)json_integer_value(json_array_get(tile, 0)),
                     (uint64_t)json_integer_value(json_array_get(tile, 1))))
            return true;
    return try_tile(scaled, matrix, grid, matrix[0], matrix[1]) ||
           try_tile(scaled, matrix, grid, 1, matrix[1]) ||
           try_tile(scaled, matrix, grid, matrix[0], 1) ||
           (!json_array_size(tiles) && try_tile(scaled, matrix, grid, FP8_BLOCK, FP8_BLOCK)) ||
           (are_exponents(scaled->scales) && try_tile(scaled, matrix, grid, 1, MX_BLOCK));
}

static bool find_layout(const struct model *model, struct scaled_tensor *scaled) {
    struct shape codes = scaled->codes->array.shape, scales = scaled->scales->array.shape;
    if (scales.count == 1)
        return true;
    size_t stacked = codes.rank == 3;
    if (codes.rank != 2 + stacked || codes.count == 0 || scales.rank > codes.rank ||
        (stacked && scales.sizes[0] != codes.sizes[0]))
        return false;
    const uint64_t *matrix = codes.sizes + stacked;
    uint64_t grid[2] = {1, 1};
    for (size_t axis = stacked; axis < scales.rank; axis++)
        grid[axis - stacked] = scales.sizes[axis];
    scaled->matrix_count = stacked ? codes.sizes[0] : 1;
    /* Stacks are often transposed, so a vector does not say along which side of a square it runs.
     */
    bool is_ambiguous = stacked && scales.rank == 2 && grid[0] > 1 && matrix[0] == matrix[1];
    if (is_ambiguous || !find_tile(model, scaled, matrix, grid))
        return false;
    if (scaled->codes->array.type == GPUJOB_E4M3FN && are_exponents(scaled->scales) &&
        scaled->tile_rows == 1 && scaled->tile_columns == MX_BLOCK && matrix[1] % MX_BLOCK == 0)
        scaled->format = GPUJOB_MXFP8;
    else if (grid[0] * grid[1] == 1)
        scaled->tile_rows = scaled->tile_columns = 0;
    return true;
}

static bool check_layout(const struct model *model, struct scaled_tensor *scaled) {
    const struct array *scales = &scaled->scales->array;
    bool is_wide = is_held_by_f32(scales->type);
    /* ComfyUI shuffles its grids of scales. */
    bool is_shuffled =
        scales->shape.count > 1 && model_find_sibling(model, scaled->codes->name, "comfy_quant");
    return ((is_wide || are_exponents(scaled->scales)) && !is_shuffled &&
            find_layout(model, scaled)) ||
           refuse("%s: %s of %s is not a known layout of scales for a weight of %s; they are by "
                  "tensor, by row, or by a block whose size the config gives",
                  scales->name, shape_text(scales->shape), tensor_type_name(scaled->scales),
                  shape_text(scaled->codes->array.shape));
}

/* A lone shard may hold a weight whose scales are in another. */
static bool check_needs_no_scales(const struct model *model, const struct tensor *tensor) {
    bool is_shard = !model->folder && matches("*-of-[0-9]*", model->shards[0].name);
    return (!settings_say_quantized(model) && !is_shard) || !may_be_codes(tensor) ||
           refuse("%s: its scales are missing; name the model's whole folder, or give --scale none "
                  "for the bare values",
                  tensor->array.name);
}

bool scaled_find(struct model *model, const struct tensor *tensor, struct scaled_tensor *scaled) {
    *scaled = (struct scaled_tensor){tensor, .name = tensor->name, .shape = tensor->array.shape,
                                     .matrix_count = 1};
    bool is_float = gpujob_type_is_float(tensor->array.type);
    if (is_float ? !is_fp8(tensor->array.type) || matches("*_scale", tensor->name)
                 : !may_be_codes(tensor))
        return true;
    if (!settings_read(model) ||
        !(is_float ? find_scales(model, scaled) : packed_find(model, scaled)))
        return false;
    if (!is_float && !scaled->scales)
        return true;
    if (!settings_check_undoable(model) || !check_siblings(model, scaled))
        return false;
    if (!is_float)
        return true;
    return scaled->scales ? check_layout(model, scaled) : check_needs_no_scales(model, tensor);
}

/* An FP8 job takes f32 scales, so others are widened in memory. */
static bool find_scales_operand(const struct scaled_tensor *scaled, const struct array *scales,
                                gpujob_array *operand) {
    enum { BIAS = 127 };
    *operand = operand_of(scales);
    if (scaled->format != GPUJOB_FP8 || scales->type == GPUJOB_F32)
        return true;
    float *wide = scope_allocate(operand->count, sizeof *wide);
    *operand = gpujob_plain(wide, GPUJOB_F32, operand->count);
    if (!pipeline_run_one((gpujob_job){GPUJOB_CONVERT, .output = *operand}, NULL, scales, NULL))
        return false;
    for (uint64_t i = 0; are_exponents(scaled->scales) && i < operand->count; i++)
        wide[i] = ldexpf(1, (int)wide[i] - BIAS);
    return true;
}

/* No quantizer writes such scales for finite weights, and they would spoil whole blocks. */
static bool check_scales(const struct scaled_tensor *scaled, gpujob_array *global_scale) {
    static const char ADVICE[] =
        "so the weight is lost; fetch the model again, or quantize its original anew";
    const struct array *scales = &scaled->scales->array;
    double largest = 0;
    gpujob_job job = {GPUJOB_REDUCE, GPUJOB_ABSMAX, .overflow = GPUJOB_OVERFLOW_IEEE,
                      .output = gpujob_plain(&largest, GPUJOB_F64, 1)};
    if (scales->shape.count && !pipeline_run_one(job, NULL, scales, NULL))
        return false;
    if (are_exponents(scaled->scales) ? largest == UINT8_MAX : !isfinite(largest))
        return refuse("%s: a scale is NaN or infinite, %s", scales->name, ADVICE);
    if (!scaled->global_scale)
        return true;
    float value = 0;
    if (!array_read(&scaled->global_scale->array, 0, 1, &value))
        return false;
    *global_scale = gpujob_scalar(GPUJOB_F32, 0);
    memcpy(&global_scale->bits, &value, sizeof value);
    return (value > 0 && isfinite(value)) ||
           refuse("%s: the global scale is %g, %s", scaled->global_scale->array.name, value,
                  ADVICE);
}

static struct array matrix_of(const struct scaled_tensor *scaled, const struct array *array,
                              size_t index) {
    bool is_stack =
        scaled->shape.rank == 3 && (scaled->scales->array.shape.count > 1 || scaled->is_transposed);
    return is_stack ? array_at(array, index) : *array;
}

bool scaled_add_jobs(const struct scaled_tensor *scaled, struct pipeline *pipeline, gpujob_job job,
                     const struct array *output) {
    if (scaled->is_transposed && output->buffer)
        return refuse("%s: these experts are written only to a file", scaled->codes->array.name);
    job.op = GPUJOB_DEQUANTIZE;
    job.format = scaled->format;
    job.tile_rows = scaled->tile_rows;
    job.tile_columns = scaled->tile_columns;
    if (!check_scales(scaled, &job.index))
        return false;
    for (size_t i = 0; i < scaled->matrix_count; i++) {
        struct array wide = matrix_of(scaled, output, i),
                     scales = matrix_of(scaled, &scaled->scales->array, i);
        if (!find_scales_operand(scaled, &scales, &job.aux))
            return false;
        add_scale_job(pipeline, job, scaled->is_transposed ? array_transposed(&wide) : wide,
                      matrix_of(scaled, &scaled->codes->array, i));
    }
    return true;
}

bool scaled_apply(const struct scaled_tensor *scaled, gpujob_job job, const struct array *output,
                  gpujob_result *tallies) {
    struct pipeline pipeline = {0};
    return scaled_add_jobs(scaled, &pipeline, job, output) && pipeline_run(&pipeline, tallies);
}
