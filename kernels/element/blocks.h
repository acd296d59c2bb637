/* The block formats, for a slice of 16 neighbours: choosing a block's scale, and encoding and
 * decoding. Nothing here branches on a value, so that the CPU can run many slices side by side.
 * `format` is a constant wherever speed matters. All arithmetic is in f32, rounded to nearest. */
#pragma once

#include "kernels/element/scale.h"
#include "proto/formats.h"

enum { SLICE = BLOCK_MULTIPLE, SLICE_WORDS = SLICE / 4 };

#ifdef __CUDA_ARCH__
#define FOR_EACH_IN_SLICE(i) _Pragma("unroll") for (unsigned i = 0; i < SLICE; i++)
#elif defined(__CUDACC__)
#define FOR_EACH_IN_SLICE(i) for (unsigned i = 0; i < SLICE; i++)
#else
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define FOR_EACH_IN_SLICE(i) _Pragma("GCC unroll 16") for (unsigned i = 0; i < SLICE; i++)
#endif

/* ---- Small floats ---- */

struct small_float {
    unsigned fraction_bits;
    uint32_t first_binade; /* the f32 exponent field of its smallest normal value */
    float largest;
};

PORTABLE struct small_float small_float_of(enum codes codes) {
    struct small_float e2m1 = {1, 127, 6}, e4m3 = {3, 121, 448};
    return codes == CODES_E2M1 ? e2m1 : e4m3;
}

/* Gives `limit` for a NaN. */
PORTABLE float limited(float value, float limit) { return value < limit ? value : limit; }

/* Adding this to a magnitude rounds it, and leaves the number of steps in the sum's low bits. */
PORTABLE float rounder_for(struct small_float type, float magnitude) {
    uint32_t binade = f32_to_bits(magnitude) & F32_INFINITY, first = type.first_binade << 23;
    return f32_from_bits((binade > first ? binade : first) + ((23 - type.fraction_bits) << 23));
}

PORTABLE float small_float_round(struct small_float type, float magnitude) {
    magnitude = limited(magnitude, type.largest);
    float rounder = rounder_for(type, magnitude);
    return (magnitude + rounder) - rounder;
}

PORTABLE uint32_t small_float_code(struct small_float type, float magnitude) {
    magnitude = limited(magnitude, type.largest);
    float rounder = rounder_for(type, magnitude);
    uint32_t binades = (f32_to_bits(rounder) >> 23) - (type.first_binade + 23 - type.fraction_bits);
    return (f32_to_bits(magnitude + rounder) & 0xff) + (binades << type.fraction_bits);
}

PORTABLE float small_float_magnitude(struct small_float type, uint32_t code) {
    uint32_t normal = (code << (23 - type.fraction_bits)) + ((type.first_binade - 1) << 23);
    float subnormal = f32_from_bits(normal + (1 << 23)) - f32_from_bits(type.first_binade << 23);
    return code >> type.fraction_bits ? f32_from_bits(normal) : subnormal;
}

/* ---- Codes ---- */

PORTABLE bool codes_are_floats(enum codes codes) {
    return codes == CODES_E2M1 || codes == CODES_E4M3;
}

/* Integers run from -half_range to half_range - 1. */
PORTABLE float half_range(enum codes codes) { return codes == CODES_OFFSET4 ? 8 : 128; }

PORTABLE float nearest_integer(enum codes codes, float quotient) {
    const float rounder = 0x1.8p23F;
    float low = -half_range(codes), capped = limited(quotient, half_range(codes) - 1);
    return ((capped > low ? capped : low) + rounder) - rounder;
}

/* An E2M1 zero is negative only for a value below zero, as in compressed-tensors. */
PORTABLE uint32_t code_for(enum codes codes, float quotient) {
    if (!codes_are_floats(codes)) {
        float offset = codes == CODES_SIGNED8 ? 0 : half_range(codes);
        return (uint32_t)(int32_t)(nearest_integer(codes, quotient) + offset) & 0xff;
    }
    uint32_t sign = codes == CODES_E2M1 ? (quotient < 0 ? 8 : 0) : f32_to_bits(quotient) >> 31 << 7;
    return sign | small_float_code(small_float_of(codes), fabsf(quotient));
}

PORTABLE float code_value(enum codes codes, uint32_t code) {
    if (!codes_are_floats(codes))
        return (float)(int32_t)(codes == CODES_SIGNED8 ? code ^ 0x80 : code) - half_range(codes);
    unsigned bits = codes == CODES_E2M1 ? 3 : 7;
    uint32_t field = code & ((1U << bits) - 1);
    uint32_t magnitude = f32_to_bits(small_float_magnitude(small_float_of(codes), field));
    return f32_from_bits((field == 0x7f ? F32_NAN : magnitude) | code >> bits << 31);
}

/* ---- Scales ----
 * A scale is held as a word: the byte that is stored, or the f32 bits of a float scale. */

struct block_rule {
    int scale_type;
    float global;
    bool searches;
};

PORTABLE struct block_rule block_rule_of(const struct task *task) {
    struct block_rule rule = {task->aux.type, f32_from_bits((uint32_t)task->index.bits),
                              !(task->recipe.flags & FLAG_NO_SEARCH)};
    return rule;
}

PORTABLE float scale_value(int format, struct block_rule rule, uint32_t word) {
    switch (format_traits(format).scales) {
    case SCALES_EXPONENT:
        return f32_from_bits(word == 0xff ? F32_NAN : word ? word << 23 : 1 << 22);
    case SCALES_OVER_GLOBAL:
        return code_value(CODES_E4M3, word) / rule.global;
    case SCALES_TIMES_GLOBAL:
        return code_value(CODES_E4M3, word) * rule.global;
    default:
        return f32_from_bits(word);
    }
}

PORTABLE uint32_t scale_word_of(int format, struct block_rule rule, uint32_t stored) {
    if (format_traits(format).scales != SCALES_FLOAT || rule.scale_type == TYPE_F32)
        return stored;
    return rule.scale_type == TYPE_BF16 ? stored << 16
                                        : f32_to_bits(element_as_f32(TYPE_F16, stored));
}

PORTABLE uint32_t stored_scale(int format, struct block_rule rule, uint32_t word) {
    if (format_traits(format).scales != SCALES_FLOAT || rule.scale_type == TYPE_F32)
        return word;
    return rule.scale_type == TYPE_BF16
               ? word >> 16
               : (uint32_t)nearest_bits(TYPE_F16, number_decode(TYPE_F32, word));
}

/* The scale of integers, rounded to its type. 0 becomes the type's epsilon. */
PORTABLE uint32_t integer_scale(enum codes codes, int type, float largest) {
    const struct small_float f16 = {10, 113, 65504};
    float scale = largest / (half_range(codes) - 0.5F);
    uint32_t bits = f32_to_bits(scale), half = f32_to_bits(small_float_round(f16, scale));
    uint32_t brain = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    uint32_t word = type == TYPE_F32 ? bits : type == TYPE_F16 ? half : brain;
    uint32_t fraction_bits = type == TYPE_F32 ? 23 : type == TYPE_F16 ? 10 : 7;
    return word ? word : (127 - fraction_bits) << 23;
}

/* compressed-tensors' choice, from the bits of a block's largest magnitude. */
PORTABLE uint32_t first_scale(int format, struct block_rule rule, uint32_t largest) {
    struct format_traits traits = format_traits(format);
    if (traits.scales == SCALES_FLOAT)
        return integer_scale(traits.codes, rule.scale_type, f32_from_bits(largest));
    if (traits.scales == SCALES_EXPONENT) {
        uint32_t binade = (largest + (1 << 21)) >> 23, top = traits.codes == CODES_E2M1 ? 2 : 8;
        binade = binade < 254 ? binade : 254;
        return binade > top ? binade - top : 0;
    }
    const uint32_t one_eighth = 0x20;
    float scale = f32_from_bits(largest) / 6 * rule.global;
    uint32_t code = small_float_code(small_float_of(CODES_E4M3), scale);
    return code ? code : one_eighth;
}

/* How many scales the search tries besides the first. */
PORTABLE unsigned other_scale_count(int format) {
    return format == FORMAT_NVFP4 ? 8 : format == FORMAT_MXFP4 ? 2 : format == FORMAT_INT4 ? 15 : 0;
}

/* Gives the first again in place of one that is out of range. vLLM's Marlin kernel takes a
 * subnormal e4m3fn scale for zero, so the search never moves down among those. */
PORTABLE uint32_t other_scale(int format, struct block_rule rule, uint32_t largest, uint32_t first,
                              unsigned number) {
    if (format == FORMAT_INT4)
        return integer_scale(CODES_OFFSET4, rule.scale_type,
                             f32_from_bits(largest) * ((float)(49 - number) / 50));
    int below = format == FORMAT_NVFP4 ? 2 : 1, lowest = format == FORMAT_NVFP4 ? 8 : 0;
    int step = (int)number - below + ((int)number >= below), word = (int)first + step;
    bool in_range = (step > 0) | (word >= lowest);
    in_range &= word <= (format == FORMAT_NVFP4 ? 0x7e : 252);
    return in_range ? (uint32_t)word : first;
}

/* ---- Slices ----
 * Values lie `stride` apart. */

PORTABLE uint32_t slice_largest(const float *values, unsigned stride) {
    uint32_t largest = 0;
    FOR_EACH_IN_SLICE (i) {
        uint32_t magnitude = f32_magnitude(values[i * stride]);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

/* The squared error with `scale`, in units of the first scale. It is in fixed point, so that the
 * slices of a block add up alike in any order. */
PORTABLE uint32_t slice_error(int format, const float *values, unsigned stride, float scale,
                              float first) {
    enum codes codes = format_traits(format).codes;
    float reciprocal = 1 / scale, ratio = scale / first, sum = 0;
    FOR_EACH_IN_SLICE (i) {
        float quotient = values[i * stride] * reciprocal;
        float error =
            codes_are_floats(codes)
                ? fabsf(quotient) - small_float_round(small_float_of(codes), fabsf(quotient))
                : quotient - nearest_integer(codes, quotient);
        sum += error * error;
    }
    return (uint32_t)(int32_t)(limited(sum * ratio * ratio, 255) * 0x1p20F);
}

/* Into the first 2 or 4 of `words`, which lie `stride` apart too. */
PORTABLE void slice_encode(int format, const float *values, unsigned stride, float scale,
                           uint32_t *words) {
    unsigned bits = 8 / codes_in_byte(format);
    bool has_exact_reciprocal = format_traits(format).scales == SCALES_EXPONENT;
    uint32_t word = 0;
    FOR_EACH_IN_SLICE (i) {
        float value = values[i * stride];
        float quotient = has_exact_reciprocal ? value * (1 / scale) : value / scale;
        uint32_t code = code_for(format_traits(format).codes, quotient);
        word = (i * bits % 32 ? word : 0) | code << i * bits % 32;
        if ((i + 1) * bits % 32 == 0)
            words[i * bits / 32 * stride] = word;
    }
}

/* The value of the code at `index`, before it is scaled. */
PORTABLE float code_value_at(int format, const uint8_t *bytes, uint64_t index) {
    uint32_t byte = bytes[index / codes_in_byte(format)];
    return code_value(format_traits(format).codes,
                      codes_in_byte(format) == 1 ? byte : byte >> index % 2 * 4 & 0xf);
}

/* An offender of a task, from its stored input and scale. */
PORTABLE struct scaled block_offender(const struct task *task, uint64_t input, uint32_t scale,
                                      uint64_t index) {
    int format = task->recipe.format;
    struct block_rule rule = block_rule_of(task);
    uint8_t byte = (uint8_t)input;
    if (task->recipe.op != OP_DEQUANTIZE)
        return scaled_as(f32_to_bits(element_as_f32(task->input.type, input)), EVENT_OVERFLOW,
                         TYPE_F32);
    return scale_element(task, code_value_at(format, &byte, index % codes_in_byte(format)),
                         scale_value(format, rule, scale_word_of(format, rule, scale)), index);
}
