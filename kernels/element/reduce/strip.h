/* The fast way through most data. A few integer minima and maxima over a strip of elements give its
 * extremes, and show whether plain f64 arithmetic can sum it without rounding. If so the strip
 * reaches the limbs as a few numbers; if not, the caller needs another way. */
#pragma once

#include <math.h>

#include "kernels/element/reduce/extreme.h"
#include "kernels/element/reduce/totals.h"

/* A loop whose sums are exact, so that they may be taken in any order. */
#define AS_PRAGMA(...) _Pragma(#__VA_ARGS__)
#if defined(__CUDA_ARCH__)
#define EXACT_SUMS(...) AS_PRAGMA(unroll)
#elif defined(_OPENMP)
#define EXACT_SUMS(...) AS_PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#else
#define EXACT_SUMS(...)
#endif

/* Each backend finds these with its own vector instructions, from the bits alone. */
struct bounds {
    uint64_t unsigned_min, unsigned_max, signed_min, signed_max;
    uint64_t least_magnitude; /* of a float, other than zero; anything if all are zero */
    unsigned zeros;
};

struct value_strip {
    const void *values;
    unsigned count; /* at least 1, and at most 2^count_bits */
    int count_bits; /* 2 to 12 */
    struct bounds bounds;
};

/* Of a float. */
PORTABLE uint64_t bounds_greatest_magnitude(struct bounds bounds, int type) {
    return higher_of_type(type, value_magnitude(type, bounds.signed_max),
                          value_magnitude(type, bounds.unsigned_max));
}

PORTABLE bool bounds_hold_nan(struct bounds bounds, int type) {
    bool fnuz = type_traits(type).family == FAMILY_FNUZ;
    return value_is_nan(type, fnuz ? bounds.signed_min : bounds_greatest_magnitude(bounds, type));
}

/* What can stand in for a missing value: it changes no sum, not even one of -0. */
PORTABLE uint64_t filler_for_sums(int type) {
    bool has_negative_zero = type_is_float(type) && type_traits(type).family != FAMILY_FNUZ;
    return has_negative_zero ? type_sign_bit(type) : 0;
}

/* The float that `op` ranks lowest. */
PORTABLE uint64_t filler_for_extreme(int type, int op) {
    uint64_t greatest = value_greatest(type);
    return op == OP_ABSMAX ? 0 : op_seeks_least(op) ? greatest : greatest | type_sign_bit(type);
}

/* For a strip without NaN. */
PORTABLE uint64_t bounds_highest_rank(struct bounds bounds, int type, int op) {
    if (type_is_signed_integer(type))
        return higher_of_type(type, value_rank(type, op, bounds.signed_min),
                              value_rank(type, op, bounds.signed_max));
    uint64_t rank = higher_of_type(type, value_rank(type, op, bounds.unsigned_min),
                                   value_rank(type, op, bounds.unsigned_max));
    return type_is_float(type) ? higher_of_type(type, rank, value_rank(type, op, bounds.signed_max))
                               : rank;
}

/* A strip's terms below 2^ceiling sum exactly in an f64 if they are multiples of 2^coarse_grid. */
PORTABLE int coarse_grid(struct value_strip strip, int ceiling) {
    return ceiling + strip.count_bits - 53;
}

/* The same for what is left of terms that have been rounded to the coarse grid. */
PORTABLE int fine_grid(struct value_strip strip, int ceiling) {
    return coarse_grid(strip, coarse_grid(strip, ceiling) - 1);
}

/* Adding this and taking it away again rounds a term to the coarse grid. */
PORTABLE double strip_anchor(struct value_strip strip, int ceiling) {
    uint64_t power = f64_to_bits(f64_power_of_two(coarse_grid(strip, ceiling) + 52));
    return f64_from_bits(power | 1ULL << 51);
}

#define ADD_IN_TWO(sum, term, anchor)                                                              \
    do {                                                                                           \
        double on_grid = ((term) + (anchor)) - (anchor);                                           \
        (sum) += on_grid;                                                                          \
        sum##_rest += (term)-on_grid;                                                              \
    } while (0)

PORTABLE void limbs_add_on_grid(struct limbs limbs, double sum, int grid) {
    limbs_add(limbs, (int64_t)(sum * f64_power_of_two(-grid)), 64, grid);
}

PORTABLE void limbs_add_in_two(struct limbs limbs, double sum, double rest,
                               struct value_strip strip, int ceiling) {
    limbs_add_on_grid(limbs, sum, coarse_grid(strip, ceiling));
    limbs_add_on_grid(limbs, rest, fine_grid(strip, ceiling));
}

/* Only an f64 needs two sums for itself, and has a square that is rounded. The sums are separate
 * variables because no others can be vectorised. */
PORTABLE void strip_sum_floats(struct totals totals, struct value_strip strip, int type,
                               int ceiling) {
    bool with_squares = totals.squares.count;
    int error_ceiling = 2 * ceiling - 53;
    double value_anchor = strip_anchor(strip, ceiling);
    double square_anchor = strip_anchor(strip, 2 * ceiling);
    double error_anchor = strip_anchor(strip, error_ceiling);
    double values = 0, values_rest = 0, squares = 0, squares_rest = 0, errors = 0, errors_rest = 0;
    EXACT_SUMS(values, values_rest, squares, squares_rest, errors, errors_rest)
    for (unsigned k = 0; k < strip.count; k++) {
        double value = value_as_double(type, element_load(strip.values, type_size(type), k));
        double square = value * value;
        if (type == TYPE_F64)
            ADD_IN_TWO(values, value, value_anchor);
        else
            values += value;
        if (with_squares)
            ADD_IN_TWO(squares, square, square_anchor);
        if (with_squares && type == TYPE_F64)
            ADD_IN_TWO(errors, fma(value, value, -square), error_anchor);
    }
    if (type == TYPE_F64)
        limbs_add_in_two(totals.sum, values, values_rest, strip, ceiling);
    else
        limbs_add_on_grid(totals.sum, values, coarse_grid(strip, ceiling));
    if (with_squares)
        limbs_add_in_two(totals.squares, squares, squares_rest, strip, 2 * ceiling);
    if (with_squares && type == TYPE_F64)
        limbs_add_in_two(totals.squares, errors, errors_rest, strip, error_ceiling);
}

/* Whether those sums are exact for multiples of 2^finest that are below 2^ceiling. Near the ends of
 * f64's range, its anchors and grids would not be f64 themselves. */
PORTABLE bool strip_sums_exactly(struct value_strip strip, int type, bool with_squares, int finest,
                                 int ceiling) {
    if (type != TYPE_F64) /* then the squares fit their two sums */
        return finest >= coarse_grid(strip, ceiling);
    if (with_squares)
        return 2 * finest + 52 >= fine_grid(strip, 2 * ceiling) && ceiling > -420 && ceiling < 500;
    return finest >= fine_grid(strip, ceiling) && ceiling > -910 && ceiling < 1010;
}

/* Whether any strip of the type's finite values has exact sums, so that bounds need not tell. */
PORTABLE bool type_sums_exactly(struct value_strip strip, int type, bool with_squares) {
    return strip_sums_exactly(strip, type, with_squares, value_exponent(type, 0),
                              value_ceiling(type, type_max_bits(type)));
}

/* Whether totals_add_strip can take the strip. */
PORTABLE bool strip_is_narrow(struct value_strip strip, int type, bool with_squares) {
    struct bounds bounds = strip.bounds;
    if (!type_is_float(type))
        return !with_squares || type_size(type) < 8 ||
               !(bounds_highest_rank(bounds, type, OP_ABSMAX) >> 31);
    uint64_t greatest = bounds_greatest_magnitude(bounds, type);
    if (greatest > type_max_bits(type) || bounds_hold_nan(bounds, type))
        return false;
    return type_sums_exactly(strip, type, with_squares) || !greatest ||
           strip_sums_exactly(strip, type, with_squares,
                              value_exponent(type, bounds.least_magnitude),
                              value_ceiling(type, greatest));
}

/* Sums the values, or their squares if those fit 64 bits, in the narrowest integers that will do.
 */
PORTABLE void strip_sum_integers(struct limbs limbs, struct value_strip strip, int type,
                                 bool squared) {
    unsigned term_bytes = squared ? 2 * type_size(type) : type_size(type);
    int32_t narrow = 0;
    int64_t low = 0;
    int64_t high = 0;
    EXACT_SUMS(narrow, low, high)
    for (unsigned k = 0; k < strip.count; k++) {
        uint64_t term =
            (uint64_t)value_as_integer(type, element_load(strip.values, type_size(type), k));
        term = squared ? term * term : term;
        if (term_bytes <= 2) {
            narrow += (int32_t)term;
        } else if (term_bytes == 4) {
            low += (int64_t)term;
        } else {
            low += (uint32_t)term;
            high += value_high_half(type, term);
        }
    }
    limbs_add(limbs, low + narrow, term_bytes <= 2 ? 32 : 64, 0);
    limbs_add(limbs, high, 64, 32);
}

/* For a narrow strip. */
PORTABLE void totals_add_strip(struct totals totals, struct value_strip strip, int type) {
    if (!type_is_float(type)) {
        strip_sum_integers(totals.sum, strip, type, false);
        if (totals.squares.count)
            strip_sum_integers(totals.squares, strip, type, true);
        return;
    }
    uint64_t greatest = type_sums_exactly(strip, type, totals.squares.count)
                            ? type_max_bits(type)
                            : bounds_greatest_magnitude(strip.bounds, type);
    if (greatest)
        strip_sum_floats(totals, strip, type, value_ceiling(type, greatest));
}

/* For a strip of finite values. As a signed integer, -0 is below all else. */
PORTABLE void census_add_strip(struct census *census, struct bounds bounds, int type) {
    if (!type_is_float(type) || bounds.signed_max != type_sign_bit(type))
        census->sightings |= SAW_FINITE;
}

/* What stats needs beside that. */
PORTABLE void census_rank_strip(struct census *census, struct bounds bounds, int type) {
    census->zeros += bounds.zeros;
    census->min_rank =
        higher_of_type(type, census->min_rank, bounds_highest_rank(bounds, type, OP_MIN));
    census->max_rank =
        higher_of_type(type, census->max_rank, bounds_highest_rank(bounds, type, OP_MAX));
}
