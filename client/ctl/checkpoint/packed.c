#include "client/ctl/checkpoint/packed.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/settings.h"

/* The ends of the names of a weight's tensors. */
static const struct packing {
    const char *codes, *scales, *global_scale;
    gpujob_type code_type, scale_type; /* u8 for exponents, and f32 for any float that it holds */
    gpujob_format format;
    unsigned in_element, block; /* codes; 0 where the scales' shape tells */
    bool needs_config;          /* other tools give the same names other meanings */
} PACKINGS[] = {
    /* clang-format off */
    {"weight_packed", "weight_scale", "weight_global_scale", GPUJOB_U8, GPUJOB_E4M3FN, GPUJOB_NVFP4, 2, 16, false},
    {"weight", "weight_scale", "weight_scale_2", GPUJOB_U8, GPUJOB_E4M3FN, GPUJOB_NVFP4_MODELOPT, 2, 16, true},
    {"weight_packed", "weight_scale", NULL, GPUJOB_U8, GPUJOB_U8, GPUJOB_MXFP4, 2, 32, false},
    {"weight", "scale", NULL, GPUJOB_I8, GPUJOB_U8, GPUJOB_MXFP4, 2, 32, true},
    {"_blocks", "_scales", NULL, GPUJOB_U8, GPUJOB_U8, GPUJOB_MXFP4, 2, 32, false},
    {"weight_packed", "weight_scale", NULL, GPUJOB_I32, GPUJOB_F32, GPUJOB_INT4, 8, 0, false},
    {"weight", "weight_scale", NULL, GPUJOB_I8, GPUJOB_F32, GPUJOB_INT8, 1, 0, true},
    /* clang-format on */
};

static const char *with_end(const char *name, const struct packing *packing, const char *end) {
    return scope_print("%.*s%s", (int)(strlen(name) - strlen(packing->codes)), name, end);
}

static const struct tensor *companion(const struct model *model, const char *name,
                                      const struct packing *packing, const char *end) {
    return end ? model_find(model, with_end(name, packing, end)) : NULL;
}

static bool has_type(const struct tensor *scales, gpujob_type type) {
    return type == GPUJOB_U8    ? are_exponents(scales)
           : type == GPUJOB_F32 ? is_held_by_f32(scales->array.type)
                                : scales->array.type == type;
}

static const struct packing *recognise(const struct model *model, const struct tensor *codes) {
    for (const struct packing *packing = PACKINGS; packing < PACKINGS + COUNT_OF(PACKINGS);
         packing++) {
        if (codes->unknown_type || codes->array.type != packing->code_type ||
            !has_extension(codes->name, packing->codes) ||
            (packing->needs_config && !settings_say_quantized(model)))
            continue;
        const struct tensor *scales = companion(model, codes->name, packing, packing->scales);
        if (scales && has_type(scales, packing->scale_type) &&
            (!packing->global_scale ||
             companion(model, codes->name, packing, packing->global_scale)))
            return packing;
    }
    return NULL;
}

/* Words of 32 bits hold 4-bit or 8-bit integers, and only weight_shape tells which. */
static bool find_width(const struct model *model, struct scaled_tensor *scaled, uint64_t *columns) {
    const struct tensor *stored = model_find_sibling(model, scaled->codes->name, "weight_shape");
    int64_t sizes[2] = {0};
    if (!stored || stored->array.type != GPUJOB_I64 || stored->array.shape.count != 2 ||
        !array_read(&stored->array, 0, 2, sizes))
        return false;
    scaled->stored_shape = stored;
    if ((uint64_t)sizes[1] == *columns / 2) {
        scaled->format = GPUJOB_INT8_PACKED;
        *columns /= 2;
    }
    return (uint64_t)sizes[1] == *columns;
}

static bool suits_matrix(const struct model *model, const struct packing *packing,
                         struct scaled_tensor *scaled) {
    struct shape codes = scaled->codes->array.shape, scales = scaled->scales->array.shape;
    if (codes.rank != 2 || codes.count == 0 || scales.count == 0)
        return false;
    uint64_t rows = codes.sizes[0], columns = codes.sizes[1] * packing->in_element;
    if (packing->code_type == GPUJOB_I32 && !find_width(model, scaled, &columns))
        return false;
    scaled->name = with_end(scaled->codes->name, packing, "weight");
    scaled->shape = shape_of_matrix(rows, columns);
    uint64_t block = scaled->tile_columns = scaled->shape.count / scales.count;
    bool is_grid = scales.count == 1 ||
                   (scales.rank <= 2 && scales.sizes[0] == rows && block && columns % block == 0);
    return is_grid && block * scales.count == scaled->shape.count &&
           (packing->block ? block == packing->block : block % BLOCK_MULTIPLE == 0);
}

/* gpt-oss: X_blocks of [E, R, C / 32, 16] stand for X of [E, C, R]. */
static bool suits_stack(const struct packing *packing, struct scaled_tensor *scaled) {
    struct shape codes = scaled->codes->array.shape, scales = scaled->scales->array.shape;
    if (codes.rank != 4 || codes.count == 0 ||
        codes.sizes[3] * packing->in_element != packing->block ||
        !shape_equals(scales, (struct shape){3, codes.sizes, scales.count}))
        return false;
    scaled->name = with_end(scaled->codes->name, packing, "");
    scaled->tile_columns = packing->block;
    scaled->matrix_count = codes.sizes[0];
    scaled->is_transposed = true;
    return shape_make(
        &scaled->shape, 3,
        (uint64_t[]){codes.sizes[0], codes.sizes[2] * packing->block, codes.sizes[1]});
}

bool packed_find(const struct model *model, struct scaled_tensor *scaled) {
    const struct tensor *codes = scaled->codes;
    const struct packing *packing = recognise(model, codes);
    if (!packing)
        return true;
    scaled->format = packing->format;
    scaled->scales = companion(model, codes->name, packing, packing->scales);
    scaled->global_scale = companion(model, codes->name, packing, packing->global_scale);
    const struct array *global = scaled->global_scale ? &scaled->global_scale->array : NULL;
    return ((!global || (global->type == GPUJOB_F32 && global->shape.count == 1)) &&
            (*packing->codes == '_' ? suits_stack(packing, scaled)
                                    : suits_matrix(model, packing, scaled))) ||
           refuse("%s: its scales, %s, are not a known layout for codes of %s; use the tool that "
                  "made it",
                  codes->array.name, shape_text(scaled->scales->array.shape),
                  shape_text(codes->array.shape));
}
