#include <math.h>

#include "proto/formats.h"
#include "proto/names.h"
#include "shortcut_kinds.h"

static bool take_matrix(struct planned_job *job, PyObject *matrix, struct call_shape *shape) {
    if (!take_array(job, ROLE_INPUT, matrix, shape) || shape->rank != 2)
        return false;
    job->fields.outer = shape->extents[0];
    job->fields.length = shape->extents[1];
    job->fields.inner = 1;
    return true;
}

/* Of a job that has its matrix. Gives the shape of its scales. */
static bool take_tile(gpujob_job *job, PyObject *by, struct call_shape *grid) {
    job->tile_rows = by && is_word(by, "row");
    grid->rank = job->tile_rows ? 2 : 0;
    grid->extents[0] = (npy_intp)job->outer;
    grid->extents[1] = 1;
    return !by || job->tile_rows || is_word(by, "tensor");
}

/* One of the two arrays that a quantize writes. */
struct quantized {
    PyObject *out;
    gpujob_type type;
    const struct call_shape *shape;
};

static bool take_quantized(struct call_plan *plan, struct quantized values,
                           struct quantized scales) {
    struct planned_job *job = plan->jobs;
    job->fields.op = GPUJOB_QUANTIZE;
    OWNED PyObject *first = take_output(job, ROLE_OUTPUT, values.out, values.type, values.shape);
    OWNED PyObject *second =
        first ? take_output(job, ROLE_AUX, scales.out, scales.type, scales.shape) : NULL;
    return second && (plan->value.object = PyTuple_Pack(2, first, second));
}

static bool take_dequantized(struct call_plan *plan, PyObject *to, PyObject *out,
                             const struct call_shape *shape) {
    gpujob_type type = is_none(out) ? GPUJOB_F32 : GPUJOB_NO_TYPE;
    plan->jobs->fields.op = GPUJOB_DEQUANTIZE;
    return take_type(to, &type) &&
           (plan->value.object = take_output(plan->jobs, ROLE_OUTPUT, out, type, shape));
}

static bool plan_quantize(struct call_plan *plan, PyObject *const *given) {
    enum { MATRIX, BY, OUT, SCALES_OUT };
    struct call_shape shape, grid;
    return take_matrix(plan->jobs, given[MATRIX], &shape) &&
           take_tile(&plan->jobs->fields, given[BY], &grid) &&
           take_quantized(plan, (struct quantized){given[OUT], GPUJOB_E4M3FN, &shape},
                          (struct quantized){given[SCALES_OUT], GPUJOB_F32, &grid});
}

static bool plan_dequantize(struct call_plan *plan, PyObject *const *given) {
    enum { MATRIX, SCALES, BY, TO, OUT };
    struct call_shape shape, grid;
    return take_matrix(plan->jobs, given[MATRIX], &shape) &&
           take_tile(&plan->jobs->fields, given[BY], &grid) &&
           take_alike(plan->jobs, ROLE_AUX, given[SCALES], &grid) &&
           take_dequantized(plan, given[TO], given[OUT], &shape);
}

static bool take_block_format(gpujob_job *job, PyObject *name, PyObject *global_scale) {
    int format = FORMAT_FP8 + 1;
    while (name && format < FORMAT_END && !is_word(name, format_name(format)))
        format++;
    if (!name || format == FORMAT_END)
        return false;
    job->format = format;
    if (is_none(global_scale))
        return !format_has_global_scale(format);
    double real;
    if (!take_real(global_scale, &real) || !isnormal((float)real))
        return false;
    uint32_t bits;
    memcpy(&bits, &(float){(float)real}, sizeof bits);
    job->index = gpujob_scalar(GPUJOB_F32, bits);
    return true;
}

/* The columns that share a scale. Not positive where the argument is wrong or unusual. */
static npy_intp block_of(const gpujob_job *job, PyObject *given) {
    if (!is_none(given))
        return PyLong_CheckExact(given) ? PyLong_AsSsize_t(given) : 0;
    if (job->format == GPUJOB_INT4)
        return USUAL_INT4_BLOCK;
    unsigned fixed = format_traits((int)job->format).block;
    return fixed ? fixed : (npy_intp)job->length;
}

static bool plan_quantize_blocks(struct call_plan *plan, PyObject *const *given) {
    enum { MATRIX, FORMAT, GLOBAL_SCALE, BLOCK, SEARCH, OUT, SCALES_OUT };
    gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape;
    bool search = true;
    if (!take_matrix(plan->jobs, given[MATRIX], &shape) || !take_truth(given[SEARCH], &search) ||
        !take_block_format(job, given[FORMAT], given[GLOBAL_SCALE]))
        return false;
    struct format_traits traits = format_traits((int)job->format);
    npy_intp block = block_of(job, given[BLOCK]);
    if (block <= 0)
        return false;
    job->tile_columns = block;
    job->flags |= search ? 0 : GPUJOB_NO_SEARCH;
    struct call_shape codes = shape, grid = shape;
    grid.extents[1] /= block;
    codes.extents[1] /= codes_in_byte((int)job->format);
    gpujob_type scale_type = (gpujob_type)traits.scale_type;
    if (!scale_type && is_none(given[SCALES_OUT]))
        scale_type = job->input.type;
    return take_quantized(plan,
                          (struct quantized){given[OUT], (gpujob_type)traits.code_type, &codes},
                          (struct quantized){given[SCALES_OUT], scale_type, &grid});
}

static bool plan_dequantize_blocks(struct call_plan *plan, PyObject *const *given) {
    enum { CODES, SCALES, FORMAT, TO, GLOBAL_SCALE, OUT };
    gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape, grid;
    if (!take_matrix(plan->jobs, given[CODES], &shape) ||
        !take_block_format(job, given[FORMAT], given[GLOBAL_SCALE]) ||
        !take_array(plan->jobs, ROLE_AUX, given[SCALES], &grid) || grid.rank != 2 ||
        grid.extents[0] != shape.extents[0] || !grid.extents[1])
        return false;
    job->length *= codes_in_byte((int)job->format);
    job->tile_columns = job->length / grid.extents[1];
    shape.extents[1] = (npy_intp)job->length;
    return job->length % grid.extents[1] == 0 &&
           take_dequantized(plan, given[TO], given[OUT], &shape);
}

struct shortcut SCALING_SHORTCUTS[] = {
    {"quantize", GPUJOB_SCALE, 2, plan_quantize, {"matrix", "by", "out", "scales_out"}, NULL},
    {"dequantize", GPUJOB_SCALE, 4, plan_dequantize, {"matrix", "scales", "by", "to", "out"}, NULL},
    {"quantize_blocks",
     GPUJOB_SCALE,
     2,
     plan_quantize_blocks,
     {"matrix", "format", "global_scale", "block", "search", "out", "scales_out"},
     NULL},
    {"dequantize_blocks",
     GPUJOB_SCALE,
     4,
     plan_dequantize_blocks,
     {"codes", "scales", "format", "to", "global_scale", "out"},
     NULL},
    {0},
};
