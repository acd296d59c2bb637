/* var, std and norm of a few values, with short sums in the place of limbs. */
#pragma once

#include "kernels/element/reduce/short.h"

/* Whether an f64 holds the square of any value. */
PORTABLE bool type_has_short_squares(int type) { return type_size(type) <= 2 || type == TYPE_F32; }

PORTABLE bool spread_can_be_short(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    return state_family(recipe->op) == OP_VAR && recipe->length > recipe->ddof &&
           !(recipe->flags & (FLAG_FROM_STATES | FLAG_TO_STATE)) &&
           type_has_short_squares(task->input.type);
}

struct short_spread {
    struct short_sum values; /* with no low part: where it would need one, the squares need more */
    struct short_sum squares;
};

PORTABLE void short_spread_add_value(struct short_spread *spread, int type, uint64_t bits) {
    double value = type_is_float(type) ? value_as_double(type, bits)
                                       : (double)(int32_t)value_as_integer(type, bits);
    spread->values.lost |= !value_is_finite(type, bits);
    spread->values.lost |= add_with_error(&spread->values.high, value) != 0;
    short_sum_add(&spread->squares, value * value);
}

PORTABLE void short_spread_gather(struct short_spread *spread, const struct task *task, int type,
                                  uint64_t at) {
    if (type_has_short_squares(type)) {
        FOR_EACH_SHORT_VALUE(task, type, at, short_spread_add_value(spread, type, bits))
    }
}

PORTABLE void short_sum_add_product(struct short_sum *sum, double a, double b) {
    short_sum_add(sum, a * b);
    short_sum_add(sum, fma(a, b, -(a * b)));
}

/* count * squares - sum^2, which is count^2 times the variance. */
PORTABLE struct short_sum short_spread_centered(struct short_spread spread, double count) {
    struct short_sum centered = short_sum_empty();
    short_sum_add_product(&centered, count, spread.squares.high);
    short_sum_add_product(&centered, -spread.values.high, spread.values.high);
    short_sum_add_product(&centered, count, spread.squares.low);
    return centered;
}

/* Gathers and writes one output, where spread_can_be_short. */
PORTABLE struct verdict reduce_short_spread(const struct task *task, uint64_t output) {
    const struct recipe *recipe = &task->recipe;
    struct short_spread spread = {short_sum_empty(), short_sum_empty()};
    uint64_t first = reduce_first_element(recipe, output);
    switch (task->input.type) {
#define AS_SHORT_SPREAD(id, ...)                                                                   \
    case TYPE_##id:                                                                                \
        short_spread_gather(&spread, task, TYPE_##id, first);                                      \
        break;
        TYPES(AS_SHORT_SPREAD)
    }
    bool norm = recipe->op == OP_NORM;
    struct short_sum square =
        norm ? spread.squares : short_spread_centered(spread, (double)recipe->length);
    square.lost |= spread.values.lost | spread.squares.lost;
    struct leading exact;
    if (!short_sum_settle(&square) || !short_sum_leading(square, &exact))
        return reduce_with_own_limbs(task, output);
    if (!norm)
        exact = leading_divide(exact, recipe->length * (recipe->length - recipe->ddof));
    return result_write(
        task, output, recipe->op == OP_VAR ? leading_to_number(exact) : leading_square_root(exact));
}
