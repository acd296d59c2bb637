/* Reductions of a few values, where setting up limbs would cost more than the additions. */
#pragma once

#include "kernels/element/reduce/result.h"
#include "kernels/element/short_sum.h"

PORTABLE void short_sum_merge(struct short_sum *into, struct short_sum other) {
    into->lost |= other.lost | (add_with_error(&into->low, other.low) != 0);
    short_sum_add(into, other.high);
}

/* For at most 2^13 values, which one f64 can sum exactly if they are narrow. */
PORTABLE void short_sum_add_value(struct short_sum *sum, int type, uint64_t bits) {
    if (type_is_float(type)) {
        sum->lost |= !value_is_finite(type, bits);
        if (type == TYPE_F64 || type == TYPE_F32 || type == TYPE_BF16)
            short_sum_add(sum, value_as_double(type, bits));
        else
            sum->high += value_as_double(type, bits);
    } else if (type_size(type) < 8) {
        sum->high += (double)value_as_integer(type, bits);
    } else {
        short_sum_add(sum, (uint32_t)bits);
        short_sum_add(sum, (double)value_high_half(type, bits) * 0x1p32);
    }
}

/* Makes the high part the sum rounded to nearest. Returns false if the sum is lost. */
PORTABLE bool short_sum_settle(struct short_sum *sum) {
    if (sum->low != 0)
        sum->low = add_with_error(&sum->high, sum->low);
    return !sum->lost && value_is_finite(TYPE_F64, f64_to_bits(sum->low));
}

/* For a settled sum. Returns false if its parts lie too far apart. */
PORTABLE bool short_sum_leading(struct short_sum parts, struct leading *exact) {
    enum { WIDEST_GAP = 74 };
    uint64_t high = f64_to_bits(parts.high);
    uint64_t low = f64_to_bits(parts.low);
    int gap = parts.low != 0 ? value_exponent(TYPE_F64, high) - value_exponent(TYPE_F64, low) : 0;
    if (gap > WIDEST_GAP)
        return false;
    __uint128_t magnitude = (__uint128_t)value_significand(TYPE_F64, high) << gap;
    bool negative = value_is_negative(TYPE_F64, high);
    uint64_t adjustment = value_significand(TYPE_F64, low);
    magnitude = negative == value_is_negative(TYPE_F64, low) ? magnitude + adjustment
                                                             : magnitude - adjustment;
    struct leading sum = {magnitude, 0, value_exponent(TYPE_F64, high) - gap - 128, negative,
                          false};
    *exact = leading_normalize(sum);
    return true;
}

/* Replaces a sum with a stand-in for its mean, where the hardware's division will do: the nearest
 * f64, and a trifle on the side of the remainder. Any float then rounds as the mean itself would.
 */
PORTABLE bool short_sum_divide(struct short_sum *sum, const struct task *task) {
    if (sum->low != 0 || (sum->high != 0 && fabs(sum->high) < 0x1p-900) ||
        !type_is_float(task->output.type) || task->recipe.round == ROUND_STOCHASTIC)
        return false;
    double count = (double)task->recipe.length;
    double quotient = sum->high / count;
    double remainder = fma(-quotient, count, sum->high);
    sum->high = quotient;
    sum->low = remainder != 0 ? copysign(quotient * 0x1p-60, remainder) : 0;
    return true;
}

/* Writes the usual kinds of result with the hardware's rounding, where nothing can befall them. */
PORTABLE bool short_sum_store(const struct task *task, uint64_t output, struct short_sum sum) {
    int to = task->output.type;
    bool nearest = task->recipe.round == ROUND_NEAREST;
    if (to == TYPE_F64 && nearest) {
        ((double *)task->output.address)[output] = sum.high;
    } else if (to == TYPE_F32 && nearest && is_well_within_f32(sum.high)) {
        /* An odd last bit stands for the low part, so that rounding again is harmless. */
        uint64_t bits = f64_to_bits(sum.high);
        if (sum.low != 0)
            bits = (bits - ((sum.low < 0) != (sum.high < 0))) | 1;
        ((float *)task->output.address)[output] = (float)f64_from_bits(bits);
    } else if ((to == TYPE_I64 || (to == TYPE_U64 && sum.high >= 0)) && sum.low == 0 &&
               fabs(sum.high) < 0x1p63 && (double)(int64_t)sum.high == sum.high) {
        ((int64_t *)task->output.address)[output] = (int64_t)sum.high;
    } else {
        return false;
    }
    return true;
}

/* Writes the sum or mean of a whole axis of at least one value. Returns false if it cannot. */
PORTABLE bool short_sum_finish(const struct task *task, uint64_t output, struct short_sum sum,
                               struct verdict *verdict) {
    const struct recipe *recipe = &task->recipe;
    if (!short_sum_settle(&sum))
        return false;
    bool must_divide = recipe->op == OP_MEAN && !short_sum_divide(&sum, task);
    if (!must_divide && short_sum_store(task, output, sum)) {
        *verdict = verdict_of(INCIDENT_NONE, 0);
        return true;
    }

    struct leading exact = {0, 0, 0, false, false};
    if (!short_sum_leading(sum, &exact))
        return false;
    *verdict = result_write(
        task, output,
        leading_to_number(must_divide ? leading_divide(exact, recipe->length) : exact));
    return true;
}

/* Whether short_sum_finish or extreme_finish applies. */
PORTABLE bool reduce_can_be_short(const struct recipe *recipe) {
    return recipe->length && !op_needs_squares(recipe->op) && !op_takes_pairs(recipe->op) &&
           !(recipe->flags & FLAG_FROM_STATES) &&
           (op_seeks_extreme(recipe->op) || !(recipe->flags & FLAG_TO_STATE));
}

/* As totals_finish, but most sums and means take a fraction of its steps. */
PORTABLE struct verdict totals_finish_quickly(const struct task *task, int type, uint64_t output,
                                              struct totals totals, struct census census) {
    struct verdict verdict = verdict_of(INCIDENT_NONE, 0);
    if (reduce_can_be_short(&task->recipe) && census.sightings == SAW_FINITE && !census.nans &&
        short_sum_finish(task, output, short_sum_of_limbs(totals.sum), &verdict))
        return verdict;
    return totals_finish(task, type, output, totals, census);
}

/* The way for an output whose short sum failed. f64 has no room here for squares. */
PORTABLE_CALL struct verdict reduce_with_own_limbs(const struct task *task, uint64_t output) {
    const struct recipe *recipe = &task->recipe;
    int type = task->input.type;
    int32_t storage[MOST_SUM_LIMBS];
    struct totals totals = totals_at(storage, 1, false, type, op_needs_squares(recipe->op));
    for (unsigned k = 0; k < totals_limbs(totals).count; k++)
        storage[k] = 0;
    struct census census = {0, 0, 0, 0, 0, 0, 0, 0};
    uint64_t at = reduce_first_element(recipe, output);
    for (uint64_t k = 0; k < recipe->length; k++, at += recipe->inner)
        totals_add_value(totals, &census, type,
                         element_load(task->input.address, type_size(type), at));
    census_count_values(&census, recipe, recipe->length);
    return totals_finish(task, type, output, totals, census);
}

/* What one thread gathers of a short axis: one or the other. */
struct short_result {
    struct short_sum sum;
    struct extreme extreme;
};

/* Runs a statement with `bits` and `k` for each value of a short axis that begins at element `at`.
 * Four loads at a time keep a GPU thread from waiting for each. */
#define FOR_EACH_SHORT_VALUE(task, type, at, statement)                                            \
    for (unsigned next = 0, length = (unsigned)(task)->recipe.length; next < length; next += 4) {  \
        uint64_t four[4];                                                                          \
        for (unsigned j = 0; j < 4; j++, (at) += (task)->recipe.inner)                             \
            four[j] =                                                                              \
                next + j < length ? element_load((task)->input.address, type_size(type), at) : 0;  \
        for (unsigned j = 0; j < 4; j++) {                                                         \
            unsigned k = next + j;                                                                 \
            uint64_t bits = four[j];                                                               \
            if (k < length) {                                                                      \
                statement;                                                                         \
            }                                                                                      \
        }                                                                                          \
    }

PORTABLE void short_gather_typed(struct short_result *result, const struct task *task, int type,
                                 uint64_t at) {
    int op = task->recipe.op;
    bool skip_nan = task->recipe.flags & FLAG_SKIP_NAN;
    if (op_seeks_extreme(op)) {
        FOR_EACH_SHORT_VALUE(task, type, at,
                             extreme_add_value(&result->extreme, type, op, skip_nan, bits, k))
    } else {
        FOR_EACH_SHORT_VALUE(task, type, at, short_sum_add_value(&result->sum, type, bits))
    }
}

/* Gathers and writes one output, where reduce_can_be_short. */
PORTABLE struct verdict reduce_short_axis(const struct task *task, uint64_t output) {
    struct short_result result = {short_sum_empty(), extreme_none()};
    uint64_t first = reduce_first_element(&task->recipe, output);
    switch (task->input.type) {
#define AS_SHORT_GATHER(id, ...)                                                                   \
    case TYPE_##id:                                                                                \
        short_gather_typed(&result, task, TYPE_##id, first);                                       \
        break;
        TYPES(AS_SHORT_GATHER)
    }
    if (op_seeks_extreme(task->recipe.op))
        return extreme_finish(task, task->input.type, output, result.extreme);
    struct verdict verdict = verdict_of(INCIDENT_NONE, 0);
    if (short_sum_finish(task, output, result.sum, &verdict))
        return verdict;
    return reduce_with_own_limbs(task, output);
}
