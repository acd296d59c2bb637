/* A reduction's last step: from what was gathered for one output to its rounded result or its
 * state, written in place. The caller gets a verdict, to note in the task's report. */
#pragma once

#include "kernels/element/conversion.h"
#include "kernels/element/reduce/difference.h"
#include "kernels/element/reduce/estimate.h"
#include "kernels/element/reduce/leading.h"
#include "kernels/element/reduce/report.h"
#include "kernels/element/reduce/state.h"

/* The type of the values, or the joint type of pairs. For states it is the first one's, or
 * TYPE_NONE if there is no such. */
PORTABLE int reduce_value_type(const struct task *task) {
    if (task->recipe.flags & FLAG_FROM_STATES)
        return task->input.count ? state_type(task->input.address) : (int)TYPE_NONE;
    return op_takes_pairs(task->recipe.op) ? type_joint(task->input.type, task->aux.type)
                                           : task->input.type;
}

/* The totals of one of a task's outputs. `with_squares` is op_needs_squares; a constant leaves out
 * the other code. f32's range holds that of every type but f64. */
PORTABLE struct totals reduce_totals_at(const struct task *task, bool with_squares, int32_t *first,
                                        unsigned stride, bool contended) {
    bool pairs = with_squares && op_takes_pairs(task->recipe.op);
    int type = task->input.type;
    if (task->recipe.flags & FLAG_FROM_STATES)
        type = TYPE_F64;
    else if (pairs)
        type = type == TYPE_F64 || task->aux.type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    struct totals totals = totals_at(first, stride, contended, type, with_squares);
    return pairs ? totals_without_sum(totals) : totals;
}

/* The index in the input of an output's first element; the others follow at steps of `inner`. */
PORTABLE uint64_t reduce_first_element(const struct recipe *recipe, uint64_t output) {
    uint64_t row = recipe->inner == 1 ? output : output / recipe->inner;
    return row * recipe->length * recipe->inner + (output - row * recipe->inner);
}

/* Whether rounding it to f32 can neither overflow nor flush. */
PORTABLE bool is_well_within_f32(double x) {
    return (fabs(x) > 0x1p-126 || x == 0) && fabs(x) < 0x1p127;
}

PORTABLE_CALL struct verdict result_write(const struct task *task, uint64_t output,
                                          struct number number) {
    struct rounding how = rounding_of_output(&task->recipe, output);
    struct rounded rounded = number_encode(task->output.type, number, how);
    element_store(task->output.address, type_size(task->output.type), output, rounded.bits);
    return verdict_of((enum incident)rounded.event,
                      rounded.event == EVENT_OVERFLOW ? nearest_bits(TYPE_F64, number) : 0);
}

/* Writes a result of which only the nearest f64 is known, or returns false if that is too little.
 */
PORTABLE bool result_write_nearest(const struct task *task, uint64_t output, double nearest) {
    enum { DROPPED_BITS = 29 }; /* by f32 */
    if (isnan(nearest) || task->recipe.round != ROUND_NEAREST)
        return false;
    bool on_a_tie = low_bits_of(f64_to_bits(nearest), DROPPED_BITS) == 1U << (DROPPED_BITS - 1);
    if (task->output.type == TYPE_F64)
        ((double *)task->output.address)[output] = nearest;
    else if (task->output.type == TYPE_F32 && !on_a_tie && is_well_within_f32(nearest))
        ((float *)task->output.address)[output] = (float)nearest;
    else
        return false;
    return true;
}

/* A sum with a NaN or an infinity among its terms. */
PORTABLE struct number result_not_finite(uint64_t sightings) {
    if (sightings & SAW_NAN || (sightings & SAW_INFINITY) == SAW_INFINITY)
        return number_special(NUMBER_NAN, false);
    return number_special(NUMBER_INFINITE, sightings & SAW_NEGATIVE_INFINITY);
}

/* The sum of `count` values, or their mean. */
PORTABLE struct number result_quotient(struct totals totals, uint64_t sightings, uint64_t count,
                                       bool mean) {
    if (sightings & (SAW_NAN | SAW_INFINITY))
        return result_not_finite(sightings);
    if (!(sightings & SAW_FINITE))
        return number_from_parts(count > 0, 0, 0);
    struct leading sum = leading_of_limbs(totals.sum);
    return leading_to_number(mean ? leading_divide(sum, count) : sum);
}

/* Of more than `ddof` finite values. It uses up the squares. */
PORTABLE struct leading result_variance(struct totals totals, uint64_t count, uint64_t ddof) {
    limbs_center_squares(totals.squares, totals.sum, count);
    struct leading centered = leading_of_limbs(totals.squares);
    if (count >> 31)
        return leading_divide(leading_divide(centered, count), count - ddof);
    return leading_divide(centered, count * (count - ddof));
}

/* Any result that comes from the squares or products. */
PORTABLE_CALL struct number result_spread(struct totals totals, uint64_t sightings, uint64_t count,
                                          int op, uint64_t ddof) {
    bool centered = op_is_centered(op);
    if (sightings & (SAW_NAN | SAW_INFINITY)) {
        if (op == OP_DOT)
            return result_not_finite(sightings);
        return number_special(centered || sightings & SAW_NAN ? NUMBER_NAN : NUMBER_INFINITE,
                              false);
    }
    struct leading square =
        centered ? result_variance(totals, count, ddof) : leading_of_limbs(totals.squares);
    return op_takes_root(op) ? leading_square_root(square) : leading_to_number(square);
}

/* A sum of products of integers can be so large that its lowest bits are not among a number's. This
 * stands in for it under OVERFLOW_WRAP: it fits no type, and has the same low 64 bits. */
PORTABLE struct number result_wrapping_as(struct limbs whole) {
    int ones = -whole.exponent / LIMB_BITS;
    uint64_t low = ((uint64_t)limb_or_zero(whole, ones + 1) << LIMB_BITS) +
                   (uint64_t)limb_or_zero(whole, ones);
    struct number number = {1ULL << 63 | low >> 1, low << 63, 1, false, NUMBER_FINITE};
    return number;
}

PORTABLE uint64_t result_widest_bits(int type, int op, uint64_t rank) {
    uint64_t bits = value_of_rank(type, op, rank);
    if (type_is_float(type))
        return f64_to_bits(value_as_double(type, bits));
    return (uint64_t)value_as_integer(type, bits);
}

PORTABLE_CALL void result_write_stats(const struct task *task, int type, uint64_t output,
                                      struct totals totals, struct census census) {
    double nan = f64_from_bits(type_nan_bits(TYPE_F64));
    struct stats stats = {census.count, census.nans, census.infinities, census.zeros, 0, 0,
                          nan,          nan};
    uint64_t finite = census.count - census.nans - census.infinities;
    uint64_t sightings = census.sightings & SAW_FINITE;
    if (finite) {
        stats.min_bits = result_widest_bits(type, OP_MIN, census.min_rank);
        stats.max_bits = result_widest_bits(type, OP_MAX, census.max_rank);
        stats.mean = estimate_mean(totals, finite);
    }
    if (finite && (isnan(stats.mean) || !sightings))
        stats.mean =
            f64_from_bits(nearest_bits(TYPE_F64, result_quotient(totals, sightings, finite, true)));
    uint64_t ddof = task->recipe.ddof;
    if (finite > ddof)
        stats.std = estimate_spread(totals, finite, OP_STD, ddof);
    if (finite > ddof && isnan(stats.std))
        stats.std = f64_from_bits(
            nearest_bits(TYPE_F64, result_spread(totals, sightings, finite, OP_STD, ddof)));
    ((struct stats *)task->output.address)[output] = stats;
}

/* No states at all have no type, so they cannot make a state. */
PORTABLE bool result_lacks_type(const struct task *task, int type) {
    return task->recipe.flags & FLAG_TO_STATE && type == TYPE_NONE;
}

PORTABLE struct verdict totals_finish(const struct task *task, int type, uint64_t output,
                                      struct totals totals, struct census census) {
    int op = task->recipe.op;
    if (census.count_guard >> 30)
        return verdict_of(INCIDENT_BAD_STATE, 0);
    if (result_lacks_type(task, type))
        return verdict_of(INCIDENT_EMPTY, 0);
    if (task->recipe.flags & FLAG_TO_STATE) {
        state_write_totals(state_cursor_at(&task->output, op, output), op, type, totals, census);
        return verdict_of(INCIDENT_NONE, 0);
    }
    if (totals.squares.count && op == OP_STATS) {
        result_write_stats(task, type, output, totals, census);
        return verdict_of(INCIDENT_NONE, 0);
    }
    uint64_t count = census.count - census.nans;
    uint64_t ddof = task->recipe.ddof;
    bool divides = op == OP_MEAN || op_is_centered(op);
    if (divides && count <= ddof && !(census.sightings & SAW_NAN))
        return verdict_of(INCIDENT_EMPTY, 0);
    if (!totals.squares.count)
        return result_write(task, output,
                            result_quotient(totals, census.sightings, count, op == OP_MEAN));
    if (!(census.sightings & (SAW_NAN | SAW_INFINITY)) &&
        result_write_nearest(task, output, estimate_spread(totals, count, op, ddof)))
        return verdict_of(INCIDENT_NONE, 0);
    struct number result = result_spread(totals, census.sightings, count, op, ddof);
    bool wraps =
        task->recipe.overflow == OVERFLOW_WRAP && result.significand && result.exponent > 0;
    return result_write(task, output, wraps ? result_wrapping_as(totals.squares) : result);
}

PORTABLE struct verdict extreme_finish(const struct task *task, int type, uint64_t output,
                                       struct extreme extreme) {
    const struct recipe *recipe = &task->recipe;
    int op = recipe->op;
    bool found = extreme.index != EXTREME_NOWHERE;
    if (found && op_seeks_index(op) && !(recipe->flags & FLAG_FROM_STATES))
        extreme.index += recipe->base;
    if (recipe->flags & FLAG_TO_STATE && !result_lacks_type(task, type)) {
        state_write_extreme(state_cursor_at(&task->output, op, output), op, type, extreme);
        return verdict_of(INCIDENT_NONE, 0);
    }
    if (op == OP_MAXDIFF && !result_lacks_type(task, type))
        return result_write(task, output, difference_of_extreme(extreme));
    if (!found)
        return verdict_of(INCIDENT_EMPTY, 0);

    uint64_t bits = op_seeks_index(op) ? extreme.index : extreme_bits(extreme, type, op);
    bool whole = op_seeks_index(op) || (op == OP_ABSMAX && !type_is_float(type));
    int bits_type = whole ? (int)TYPE_U64 : type;
    bool as_is = op_seeks_index(op) ? task->output.type == TYPE_I64 && bits <= INT64_MAX
                                    : task->output.type == bits_type && value_is_finite(type, bits);
    if (!as_is)
        return result_write(task, output, number_decode(bits_type, bits));
    element_store(task->output.address, type_size(task->output.type), output, bits);
    return verdict_of(INCIDENT_NONE, 0);
}
