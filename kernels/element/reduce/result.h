/* A reduction's last step: from what was gathered for one output to its rounded result or its
 * state, written in place. The caller gets a verdict, to note in the task's report. */
#pragma once

#include "kernels/element/conversion.h"
#include "kernels/element/reduce/leading.h"
#include "kernels/element/reduce/report.h"
#include "kernels/element/reduce/state.h"

/* The type of the values. For states it is the first one's, or TYPE_NONE if there is no such. */
PORTABLE int reduce_value_type(const struct task *task) {
    if (!(task->recipe.flags & FLAG_FROM_STATES))
        return task->input.type;
    return task->input.count ? state_type(task->input.address) : (int)TYPE_NONE;
}

/* The type whose range the limbs cover. */
PORTABLE int reduce_limbs_type(const struct task *task) {
    return task->recipe.flags & FLAG_FROM_STATES ? (int)TYPE_F64 : task->input.type;
}

/* The index in the input of an output's first element; the others follow at steps of `inner`. */
PORTABLE uint64_t reduce_first_element(const struct recipe *recipe, uint64_t output) {
    uint64_t row = recipe->inner == 1 ? output : output / recipe->inner;
    return row * recipe->length * recipe->inner + (output - row * recipe->inner);
}

PORTABLE_CALL struct verdict result_write(const struct task *task, uint64_t output,
                                          struct number number) {
    struct rounding how = rounding_of_output(&task->recipe, output);
    struct rounded rounded = number_encode(task->output.type, number, how);
    element_store(task->output.address, type_size(task->output.type), output, rounded.bits);
    return verdict_of((enum incident)rounded.event,
                      rounded.event == EVENT_OVERFLOW ? nearest_bits(TYPE_F64, number) : 0);
}

/* The sum of `count` values, or their mean. */
PORTABLE struct number result_quotient(struct totals totals, uint64_t sightings, uint64_t count,
                                       bool mean) {
    if (sightings & SAW_NAN || (sightings & SAW_INFINITY) == SAW_INFINITY)
        return number_special(NUMBER_NAN, false);
    if (sightings & SAW_INFINITY)
        return number_special(NUMBER_INFINITE, sightings & SAW_NEGATIVE_INFINITY);
    if (!(sightings & SAW_FINITE))
        return number_from_parts(count > 0, 0, 0);
    struct leading sum = leading_of_limbs(totals.sum);
    return leading_to_number(mean ? leading_divide(sum, count) : sum);
}

/* Of more than `ddof` finite values. It uses up the squares. */
PORTABLE struct leading result_variance(struct totals totals, uint64_t count, uint64_t ddof) {
    limbs_center_squares(totals.squares, totals.sum, count);
    return leading_divide(leading_divide(leading_of_limbs(totals.squares), count), count - ddof);
}

/* var, std or norm. */
PORTABLE_CALL struct number result_spread(struct totals totals, uint64_t sightings, uint64_t count,
                                          int op, uint64_t ddof) {
    if (sightings & (SAW_NAN | SAW_INFINITY)) {
        bool infinite = op == OP_NORM && !(sightings & SAW_NAN);
        return number_special(infinite ? NUMBER_INFINITE : NUMBER_NAN, false);
    }
    struct leading square =
        op == OP_NORM ? leading_of_limbs(totals.squares) : result_variance(totals, count, ddof);
    return op == OP_VAR ? leading_to_number(square) : leading_square_root(square);
}

PORTABLE uint64_t result_widest_bits(int type, int op, uint64_t rank) {
    uint64_t bits = value_of_rank(type, op, rank);
    if (type_is_float(type))
        return nearest_bits(TYPE_F64, number_decode(type, bits));
    return (uint64_t)value_as_integer(type, bits);
}

PORTABLE_CALL void result_write_stats(const struct task *task, int type, struct totals totals,
                                      struct census census) {
    double nan = f64_from_bits(type_nan_bits(TYPE_F64));
    struct stats stats = {census.count, census.nans, census.infinities, census.zeros, 0, 0,
                          nan,          nan};
    uint64_t finite = census.count - census.nans - census.infinities;
    uint64_t sightings = census.sightings & SAW_FINITE;
    if (finite) {
        stats.min_bits = result_widest_bits(type, OP_MIN, census.min_rank);
        stats.max_bits = result_widest_bits(type, OP_MAX, census.max_rank);
        stats.mean =
            f64_from_bits(nearest_bits(TYPE_F64, result_quotient(totals, sightings, finite, true)));
    }
    uint64_t ddof = task->recipe.ddof;
    if (finite > ddof)
        stats.std = f64_from_bits(
            nearest_bits(TYPE_F64, result_spread(totals, sightings, finite, OP_STD, ddof)));
    *(struct stats *)task->output.address = stats;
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
        result_write_stats(task, type, totals, census);
        return verdict_of(INCIDENT_NONE, 0);
    }
    uint64_t count = census.count - census.nans;
    uint64_t ddof = task->recipe.ddof;
    if (count <= ddof && op != OP_SUM && op != OP_NORM && !(census.sightings & SAW_NAN))
        return verdict_of(INCIDENT_EMPTY, 0);
    return result_write(task, output,
                        totals.squares.count
                            ? result_spread(totals, census.sightings, count, op, ddof)
                            : result_quotient(totals, census.sightings, count, op == OP_MEAN));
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
