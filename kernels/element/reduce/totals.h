/* What sum, mean, var, std, norm and stats gather: the exact sum of the finite values, the exact
 * sum of their squares where it is needed, and a census of all the values. dot, sqdist and dist
 * have no sum, and keep their products in the place of the squares. */
#pragma once

#include "kernels/element/reduce/limbs.h"
#include "kernels/task.h"

/* The low eight bits are part of the stored format. */
enum sighting {
    SAW_NAN = 1 << 0, /* that was not skipped */
    SAW_POSITIVE_INFINITY = 1 << 1,
    SAW_NEGATIVE_INFINITY = 1 << 2,
    SAW_FINITE = 1 << 3, /* other than -0 */
    SAW_INFINITY = SAW_POSITIVE_INFINITY | SAW_NEGATIVE_INFINITY,
    SAW_STATE = 1 << 8, /* shifted by the state's type */
};

/* All zeros is empty. Only stats keeps the zeros and the ranks. */
struct census {
    uint64_t count; /* of all values, NaNs too */
    uint64_t nans, infinities, zeros;
    uint64_t min_rank, max_rank;
    uint64_t sightings;
    uint64_t count_guard; /* merged states' counts over 2^32, to tell when `count` has wrapped */
};

PORTABLE uint64_t higher_rank(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* The same for numbers no wider than the type, which for most is one instruction on a GPU. */
PORTABLE uint64_t higher_of_type(int type, uint64_t a, uint64_t b) {
    if (type_size(type) == 8)
        return higher_rank(a, b);
    return (uint32_t)a > (uint32_t)b ? (uint32_t)a : (uint32_t)b;
}

PORTABLE void census_merge(struct census *into, struct census other) {
    into->count += other.count;
    into->nans += other.nans;
    into->infinities += other.infinities;
    into->zeros += other.zeros;
    into->min_rank = higher_rank(into->min_rank, other.min_rank);
    into->max_rank = higher_rank(into->max_rank, other.max_rank);
    into->sightings |= other.sightings;
    into->count_guard += other.count_guard;
}

/* Counts are added by whoever knows the length, so all that is left is to judge the NaNs. */
PORTABLE void census_count_values(struct census *census, const struct recipe *recipe,
                                  uint64_t count) {
    census->count += count;
    if (census->nans && !(recipe->flags & FLAG_SKIP_NAN) && recipe->op != OP_STATS)
        census->sightings |= SAW_NAN;
}

PORTABLE bool op_needs_squares(int op) {
    return op == OP_VAR || op == OP_STD || op == OP_NORM || op == OP_STATS ||
           (op_takes_pairs(op) && op != OP_MAXDIFF);
}

PORTABLE bool op_is_centered(int op) { return op == OP_VAR || op == OP_STD; }

PORTABLE bool op_takes_root(int op) { return op == OP_STD || op == OP_NORM || op == OP_DIST; }

/* Without squares, `squares` has no limbs. Its limbs follow those of `sum` in memory. */
struct totals {
    struct limbs sum, squares;
};

/* For f64, whose limbs span those of every type. */
enum { MOST_SUM_LIMBS = 68, MOST_TOTALS_LIMBS = 3 * MOST_SUM_LIMBS, LOWEST_SUM_EXPONENT = -1088 };

/* The sum reaches 2^64 times the type's largest value, and down to the last bit of any f64 that
 * holds a sum of its values. */
PORTABLE struct totals totals_at(int32_t *first, unsigned stride, bool contended, int type,
                                 bool with_squares) {
    int finest = type_is_float(type) && type != TYPE_F64 ? value_exponent(type, 0) - 52
                                                         : value_exponent(type, 0);
    int lowest = finest & -LIMB_BITS;
    int highest = value_ceiling(type, type_max_bits(type)) + 64;
    unsigned count = (unsigned)(highest - lowest + LIMB_BITS - 1) / LIMB_BITS;
    struct totals totals = {
        {first, stride, count, lowest, contended},
        {first ? first + count * stride : first, stride, with_squares ? 2 * count : 0, 2 * lowest,
         contended},
    };
    return totals;
}

PORTABLE struct totals totals_without_sum(struct totals totals) {
    totals.squares.first = totals.sum.first;
    totals.sum.count = 0;
    return totals;
}

/* Both numbers as one, to clear or add them. */
PORTABLE struct limbs totals_limbs(struct totals totals) {
    totals.sum.count += totals.squares.count;
    return totals.sum;
}

PORTABLE void census_add_special(struct census *census, bool nan, bool negative) {
    if (nan) {
        census->nans++;
        return;
    }
    census->infinities++;
    census->sightings |= negative ? SAW_NEGATIVE_INFINITY : SAW_POSITIVE_INFINITY;
}

PORTABLE void totals_add_value(struct totals totals, struct census *census, int type,
                               uint64_t bits) {
    if (!value_is_finite(type, bits)) {
        census_add_special(census, value_is_nan(type, bits), value_is_negative(type, bits));
        return;
    }
    if (!type_is_float(type) || bits != type_sign_bit(type))
        census->sightings |= SAW_FINITE;
    limbs_add_value(totals.sum, type, bits);
    if (!totals.squares.count)
        return;
    limbs_add_square(totals.squares, type, bits);
    census->zeros += !value_magnitude(type, bits);
    census->min_rank = higher_of_type(type, census->min_rank, value_rank(type, OP_MIN, bits));
    census->max_rank = higher_of_type(type, census->max_rank, value_rank(type, OP_MAX, bits));
}
