/* dot, sqdist, dist and maxdiff. Both operands are widened to f64, a strip at a time, so that one
 * loop serves every two types. The few pairs that f64 arithmetic cannot take are odd, and are added
 * one by one from their bits. */
#pragma once

#include "kernels/element/reduce/difference.h"
#include "kernels/element/reduce/terms.h"

/* The value, or something that is not finite if it makes its pair odd. Products of the rest neither
 * overflow nor lose bits to underflow. */
PORTABLE double pair_widen(int type, uint64_t bits) {
    double odd = f64_from_bits(type_nan_bits(TYPE_F64));
    if (type == TYPE_F64) {
        double size = fabs(f64_from_bits(bits));
        return (size > 0x1p-400 && size < 0x1p480) || size == 0 ? f64_from_bits(bits) : odd;
    }
    if (type == TYPE_F32 || type == TYPE_BF16)
        return value_as_double(type, bits);
    if (type_is_float(type))
        return value_is_finite(type, bits) ? value_as_double(type, bits) : odd;
    if (type_size(type) == 8 && value_magnitude(type, bits) >> 53)
        return odd;
    int64_t whole = value_as_integer(type, bits);
    return type_size(type) == 8 || type == TYPE_U32 ? (double)whole : (double)(int32_t)whole;
}

PORTABLE bool pair_is_odd(double a, double b) { return !(fabs(a * b) < 0x1p1000); }

/* Adds a * b * 2^doublings, or takes it away. */
PORTABLE void limbs_add_values_product(struct limbs limbs, int a_type, uint64_t a, int b_type,
                                       uint64_t b, int doublings, bool subtract) {
    limbs_add_product(limbs, value_significand(a_type, a), value_significand(b_type, b),
                      value_exponent(a_type, a) + value_exponent(b_type, b) + doublings,
                      value_is_negative(a_type, a) ^ value_is_negative(b_type, b) ^ subtract);
}

/* What IEEE arithmetic makes of a product that has a factor which is not finite. */
PORTABLE struct number number_special_product(struct number a, struct number b) {
    bool nan = a.category == NUMBER_NAN || b.category == NUMBER_NAN ||
               (a.category == NUMBER_FINITE && !a.significand) ||
               (b.category == NUMBER_FINITE && !b.significand);
    return number_special(nan ? NUMBER_NAN : NUMBER_INFINITE, a.negative != b.negative);
}

/* Adds any one pair to the products. Returns the pair's term, where that is not finite and so is
 * for the census. */
PORTABLE_CALL struct number pair_add_term(struct limbs products, bool dot, int a_type, uint64_t a,
                                          int b_type, uint64_t b) {
    if (!value_is_finite(a_type, a) || !value_is_finite(b_type, b)) {
        struct number first = number_decode(a_type, a);
        struct number second = number_decode(b_type, b);
        return dot ? number_special_product(first, second) : number_distance(first, second);
    }
    limbs_add_values_product(products, a_type, a, b_type, b, !dot, !dot);
    if (!dot) {
        limbs_add_values_product(products, a_type, a, a_type, a, 0, false);
        limbs_add_values_product(products, b_type, b, b_type, b, 0, false);
    }
    return number_special(NUMBER_FINITE, false);
}

PORTABLE uint64_t operand_load(const struct span *span, uint64_t at) {
    return element_load(span->address, type_size(span->type), at);
}

PORTABLE void totals_add_pair(struct totals totals, struct census *census, const struct task *task,
                              uint64_t at) {
    struct number term =
        pair_add_term(totals.squares, task->recipe.op == OP_DOT, task->input.type,
                      operand_load(&task->input, at), task->aux.type, operand_load(&task->aux, at));
    if (term.category != NUMBER_FINITE)
        census_add_special(census, term.category == NUMBER_NAN, term.negative);
}

PORTABLE_CALL struct extreme pair_extreme(bool skip_nan, int a_type, uint64_t a, int b_type,
                                          uint64_t b) {
    struct number distance = number_distance(number_decode(a_type, a), number_decode(b_type, b));
    if (distance.category == NUMBER_NAN && skip_nan)
        return extreme_none();
    return extreme_of_difference(distance);
}

/* For maxdiff: any one pair of a task's inputs. */
PORTABLE struct extreme extreme_of_pair(const struct task *task, uint64_t at) {
    return pair_extreme(task->recipe.flags & FLAG_SKIP_NAN, task->input.type,
                        operand_load(&task->input, at), task->aux.type,
                        operand_load(&task->aux, at));
}

/* None of the pairs is odd. A pair of zeros changes no result, so it can stand in for one. */
struct pair_strip {
    double *a, *b;
    double *terms; /* room for as many */
    unsigned count;
    int count_bits;
};

/* A product is its nearest f64 and that one's error. */
PORTABLE void limbs_add_products(struct limbs limbs, struct pair_strip strip, const double *x,
                                 const double *y) {
    for (unsigned k = 0; k < strip.count; k++)
        strip.terms[k] = x[k] * y[k];
    limbs_add_terms(limbs, strip.terms, strip.count, strip.count_bits);
    for (unsigned k = 0; k < strip.count; k++)
        strip.terms[k] = fma(x[k], y[k], -(x[k] * y[k]));
    limbs_add_terms(limbs, strip.terms, strip.count, strip.count_bits);
}

/* Uses up the strip. A difference is its nearest f64 and that one's error, which is seldom there.
 */
PORTABLE void limbs_add_squared_differences(struct limbs limbs, struct pair_strip strip) {
    double *nearest = strip.a;
    double *errors = strip.b;
    uint64_t any_error = 0;
    for (unsigned k = 0; k < strip.count; k++) {
        errors[k] = add_with_error(&nearest[k], -strip.b[k]);
        any_error |= f64_to_bits(errors[k]);
    }
    limbs_add_products(limbs, strip, nearest, nearest);
    if (!(any_error << 1))
        return;
    limbs_add_products(limbs, strip, errors, errors);
    for (unsigned k = 0; k < strip.count; k++)
        errors[k] *= 2;
    limbs_add_products(limbs, strip, nearest, errors);
}

/* The greatest distance within the pairs of some strips. */
struct widest_pair {
    double nearest, error;
};

PORTABLE void widest_pair_add_strip(struct widest_pair *widest, struct pair_strip strip) {
    unsigned rivals = 0;
    for (unsigned k = 0; k < strip.count; k++)
        rivals += (fabs(strip.a[k] - strip.b[k]) >= widest->nearest) & (strip.a[k] != strip.b[k]);
    if (!rivals)
        return;
    for (unsigned k = 0; k < strip.count; k++) {
        double nearest = strip.a[k];
        double error = add_with_error(&nearest, -strip.b[k]);
        struct widest_pair pair = {fabs(nearest), nearest < 0 ? -error : error};
        if (pair.nearest > widest->nearest ||
            (pair.nearest == widest->nearest && pair.error > widest->error))
            *widest = pair;
    }
}

PORTABLE struct extreme extreme_of_widest_pair(struct widest_pair widest) {
    return extreme_of_difference(
        number_distance(number_decode(TYPE_F64, f64_to_bits(widest.nearest)),
                        number_decode(TYPE_F64, f64_to_bits(-widest.error))));
}
