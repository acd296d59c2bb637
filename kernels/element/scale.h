/* Scaled FP8, one element at a time: the reference that the faster paths agree with, and that they
 * hand their rare values to. All arithmetic is in f32, rounded to nearest. */
#pragma once

#include <float.h>

#include "kernels/element/conversion.h"
#include "kernels/element/value.h"

enum { F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000, F32_MAGNITUDE = 0x7fffffff };

PORTABLE uint32_t f32_magnitude(float value) { return f32_to_bits(value) & F32_MAGNITUDE; }
PORTABLE bool f32_is_finite(float value) { return f32_magnitude(value) < F32_INFINITY; }

/* From the bits of a tile's largest magnitude. A tile with NaN or infinity fails whatever it is. */
PORTABLE float scale_for(uint32_t largest) {
    float scale = f32_from_bits(largest) / 448.0F;
    return !largest || largest >= F32_INFINITY ? 1.0F : scale < FLT_MIN ? FLT_MIN : scale;
}

PORTABLE uint64_t scale_tiles_across(const struct recipe *recipe) {
    return divide_up(recipe->length, recipe->tile_columns);
}

PORTABLE uint64_t scale_tile_at(const struct recipe *recipe, uint64_t row, uint64_t column) {
    return row / recipe->tile_rows * scale_tiles_across(recipe) + column / recipe->tile_columns;
}

/* EVENT_OVERFLOW marks an offender, and then `bits` is the offending value, of `type`. */
struct scaled {
    uint64_t bits;
    enum event event;
    int type;
};

PORTABLE struct scaled scaled_as(uint64_t bits, enum event event, int type) {
    struct scaled scaled = {bits, event, type};
    return scaled;
}

PORTABLE struct scaled quantize_element(float value, float scale) {
    const struct rounding saturating = {ROUND_NEAREST, OVERFLOW_SATURATE, 0};
    float quotient = value / scale;
    float suspect = !f32_is_finite(value) ? value : scale;
    if (!f32_is_finite(suspect))
        return scaled_as(f32_to_bits(suspect), EVENT_OVERFLOW, TYPE_F32);
    if (f32_magnitude(quotient) > F32_INFINITY)
        return scaled_as(type_nan_bits(TYPE_F32), EVENT_OVERFLOW, TYPE_F32);
    struct rounded result =
        number_encode(TYPE_E4M3FN, number_decode(TYPE_F32, f32_to_bits(quotient)), saturating);
    bool vanished = quotient == 0 && value != 0;
    return scaled_as(result.bits, vanished ? EVENT_FLUSHED : result.event, TYPE_E4M3FN);
}

/* A product too large for f32 follows the overflow mode, as a value too large for `to` does. */
PORTABLE struct scaled dequantize_element(float value, float scale, int to, struct rounding how) {
    bool finite = f32_is_finite(value) && f32_is_finite(scale);
    const struct rounding into_f32 = {ROUND_NEAREST, finite ? how.overflow : OVERFLOW_IEEE, 0};
    uint64_t exact_bits = f64_to_bits((double)value * scale);
    struct rounded product = number_encode(TYPE_F32, number_decode(TYPE_F64, exact_bits), into_f32);
    if (product.event == EVENT_OVERFLOW)
        return scaled_as(exact_bits, EVENT_OVERFLOW, TYPE_F64);
    struct rounded result = number_encode(to, number_decode(TYPE_F32, product.bits), how);
    if (result.event == EVENT_OVERFLOW)
        return scaled_as(product.bits, EVENT_OVERFLOW, TYPE_F32);
    return scaled_as(result.bits, result.event ? result.event : product.event, to);
}

/* Whether a plain product or quotient of `value` is one that only the reference handles. */
PORTABLE bool product_is_rare(float value, float result) {
    return (f32_magnitude(result) >= F32_INFINITY) | ((result == 0) & (value != 0));
}

/* An element of a float type that f32 holds. */
PORTABLE float element_as_f32(int type, uint64_t bits) {
    if (value_is_finite(type, bits))
        return (float)value_as_double(type, bits);
    return f32_from_bits((uint32_t)nearest_bits(TYPE_F32, number_decode(type, bits)));
}

PORTABLE struct scaled scale_element(const struct task *task, float value, float scale,
                                     uint64_t index) {
    if (task->recipe.op != OP_DEQUANTIZE)
        return quantize_element(value, scale);
    return dequantize_element(value, scale, task->output.type, rounding_at(&task->recipe, index));
}

/* Completes the outcome of a task that has offenders. */
PORTABLE void scale_fail(const struct task *task, struct scaled first, struct outcome *outcome) {
    outcome->status = task->recipe.op == OP_DEQUANTIZE ? STATUS_DOES_NOT_FIT : STATUS_NOT_FINITE;
    outcome->offenders.first_bits = first.bits;
    outcome->offenders.first_type = (uint8_t)first.type;
}

/* The faster paths convert to f32, divide or multiply, and convert again. */
static inline struct conversion scale_first_step(const struct task *task) {
    struct recipe step = task->recipe;
    step.overflow = OVERFLOW_IEEE;
    return conversion_plan(task->input.type, TYPE_F32, &step);
}

static inline struct conversion scale_last_step(const struct task *task) {
    struct recipe step = task->recipe;
    if (step.op != OP_DEQUANTIZE)
        step.overflow = OVERFLOW_SATURATE;
    return conversion_plan(TYPE_F32, task->output.type, &step);
}
