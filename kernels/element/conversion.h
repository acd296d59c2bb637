/* A conversion, worked out once for a task, so that the work on each element needs no branch.
 *
 * A decoder turns the source's bits into a carrier, and an encoder turns that into the target's
 * bits (see cells.h). The carrier is a 32-bit or 64-bit cell: an integer between integer types, and
 * otherwise the bits of an f32 or f64 that holds the value exactly. A few decoders and encoders,
 * steered by the constants here, serve every pair of types. */
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/element/native.h"
#include "kernels/task.h"
#include "proto/number.h"

#ifdef __CUDA_ARCH__
enum { ON_GPU = true };
#else
enum { ON_GPU = false };
#endif

#define DECODERS(X)                                                                                \
    X(DECODE_BITS)         /* the source is its own carrier, once its sign is extended */          \
    X(DECODE_TRUTH)        /* from or into bool */                                                 \
    X(DECODE_INTEGER)      /* an integer that the carrier's fraction holds */                      \
    X(DECODE_LONG)         /* a 64-bit integer, with a sticky bit for those that f64 lacks */      \
    X(DECODE_LONG_ROUNDED) /* a 64-bit integer, rounded to the target's precision on the way */    \
    X(DECODE_F32_PREFIX)   /* f32 and bf16 */                                                      \
    X(DECODE_F16)                                                                                  \
    X(DECODE_FP8)

#define ENCODERS(X)                                                                                \
    X(ENCODE_INTEGER)   /* from an integer */                                                      \
    X(ENCODE_SAME)      /* the target is the carrier's own type */                                 \
    X(ENCODE_BF16)      /* to nearest, from f32 */                                                 \
    X(ENCODE_NEAREST)   /* into a float with fewer exponents than the carrier */                   \
    X(ENCODE_TRUNCATED) /* into an integer, toward zero */                                         \
    X(ENCODE_ROUNDED)   /* into an integer, to nearest */                                          \
    X(ENCODE_ANY_FLOAT) /* these two take every rounding mode, at twice the cost */                \
    X(ENCODE_ANY_INTEGER)

#define AS_ITSELF(id) id,
enum decoder { DECODERS(AS_ITSELF) };
enum encoder { ENCODERS(AS_ITSELF) };

struct by_sign {
    uint64_t positive, negative;
};

struct conversion {
    int from, to;
    bool wide; /* the cells have 64 bits */
    bool stochastic, wraps, fails;
    enum decoder decoder;
    enum encoder encoder;
    uint64_t seed;

    struct {
        uint64_t sign;       /* its bit, or 0 */
        uint64_t truth, one; /* the bits that make a value true, and the carrier of true */
        uint32_t sticky;     /* DECODE_LONG: the low bits that are folded into the one above them */
        uint32_t shift;      /* from its fraction to f32's */
        uint32_t rebias, max; /* what to add after that shift; the largest finite bits */
        uint32_t lone_nan;    /* the NaN that stands in -0's place; else no bits that it has */
    } source;

    struct {
        uint64_t sign;
        uint64_t signed_from;   /* the least carrier whose result has a sign: fnuz has no -0 */
        uint32_t precision;     /* its significant bits */
        uint32_t dropped;       /* the carrier's fraction bits that it lacks */
        uint32_t first_binade;  /* the carrier's exponent field at its smallest normal value */
        uint64_t tiny;          /* the largest carrier that becomes zero; not for ENCODE_ANY_* */
        uint64_t lowest;        /* ENCODE_INTEGER: the range is `lowest` and `largest` more */
        struct by_sign largest; /* magnitudes: of results for ENCODE_ANY_*, else of carriers */
    } target;

    /* A result moves away from zero if push + (tie & its last bit) + random carries out of the
     * fraction that was dropped. A fraction is shifted down by no more than `deepest` bits. */
    struct {
        struct by_sign push;
        uint32_t tie, deepest;
    } rounding;

    /* What number_encode gives the values that an encoder cannot. Those with a magnitude up to
     * counted_up_to are out of range; above it they are an infinity or NaN that the target has. */
    struct {
        struct by_sign finite, infinite;
        uint64_t nan, counted_up_to;
    } exceptions;
};

#ifdef __cplusplus
extern "C" {
#endif
struct conversion conversion_plan(int from, int to, const struct recipe *recipe);
#ifdef __cplusplus
}
#endif

/* Whether the target's bits are the source's. A float's NaNs and a bool's bytes are not kept. */
PORTABLE bool conversion_is_copy(int from, int to) {
    return from == to && !type_is_float(from) && from != TYPE_BOOL;
}

/* The rounding of a reduction's or an atomic add's output, which the job's base does not count. */
PORTABLE struct rounding rounding_of_output(const struct recipe *recipe, uint64_t output) {
    struct rounding how = {(enum round)recipe->round, (enum overflow)recipe->overflow, 0};
    if (how.round == ROUND_STOCHASTIC)
        how.random = stochastic_bits(recipe->seed, output);
    return how;
}

/* The rounding of the element at `index` in a task. */
PORTABLE struct rounding rounding_at(const struct recipe *recipe, uint64_t index) {
    return rounding_of_output(recipe, recipe->base + index);
}

/* The value that a convert or fill writes at `index`, by the reference. */
PORTABLE struct rounded convert_element(const struct task *task, uint64_t bits, uint64_t index) {
    return number_encode(task->output.type, number_decode(task->input.type, bits),
                         rounding_at(&task->recipe, index));
}

/* An f16 or an 8-bit float. No operand is an f32 subnormal, which some processors are slow with. */
PORTABLE float short_float_value(const struct conversion *plan, uint32_t bits, unsigned width) {
    const uint32_t one_binade = 1 << 23;
    const uint32_t infinity = 0x7f800000;
    uint32_t magnitude = bits & ((1U << (width - 1)) - 1);
    uint32_t shifted = magnitude << plan->source.shift;
    uint32_t normal = shifted + plan->source.rebias;
    float subnormal =
        f32_from_bits(normal + one_binade) - f32_from_bits(plan->source.rebias + one_binade);
    uint32_t result = shifted < one_binade ? f32_to_bits(subnormal) : normal;
    result |= magnitude > plan->source.max ? infinity : 0;
    if (width == 8)
        result |= bits == plan->source.lone_nan ? infinity + 1 : 0;
    return f32_from_bits(result | (bits ^ magnitude) << (32 - width));
}

PORTABLE float f16_value(const struct conversion *plan, uint32_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)bits));
    return value;
#else
    return short_float_value(plan, bits, 16);
#endif
}
