/* A result from the squares or products takes a GPU thread about 10 us to work out exactly. Pairs
 * of f64 give it to 70 bits in a fraction of that, which almost always settles its rounding. */
#pragma once

#include <math.h>

#include "kernels/element/reduce/totals.h"
#include "kernels/element/short_sum.h"

/* The four highest limbs, which are right to 95 bits even where the sum is lost. It is NaN near the
 * ends of f64's range. */
PORTABLE struct short_sum short_sum_of_limbs(struct limbs limbs) {
    int top = limbs_highest_below(limbs, (int)limbs.count);
    int exponent = limbs.exponent + top * LIMB_BITS;
    double unit = exponent >= -800 && exponent <= 800 ? f64_power_of_two(exponent) : NAN;
    struct short_sum sum = {limb_or_zero(limbs, top) * unit, 0, false};
    sum.low = add_with_error(&sum.high, limb_or_zero(limbs, top - 1) * (unit * 0x1p-32));
    short_sum_add(&sum, limb_or_zero(limbs, top - 2) * (unit * 0x1p-64));
    short_sum_add(&sum, limb_or_zero(limbs, top - 3) * (unit * 0x1p-96));
    sum.lost |= limbs_highest_below(limbs, top - 3) >= 0;
    return sum;
}

/* About high + low. Each step below adds an error under 2^-100 of its largest term. */
struct estimate {
    double high, low;
};

PORTABLE struct estimate estimate_of_limbs(struct limbs limbs) {
    struct short_sum sum = short_sum_of_limbs(limbs);
    struct estimate x = {sum.high, sum.low};
    return x;
}

PORTABLE struct estimate estimate_times(struct estimate x, struct estimate y) {
    double product = x.high * y.high;
    struct estimate result = {product,
                              fma(x.high, y.high, -product) + (x.high * y.low + x.low * y.high)};
    return result;
}

PORTABLE struct estimate estimate_over(struct estimate x, struct estimate divisor) {
    double quotient = x.high / divisor.high;
    double remainder = fma(-quotient, divisor.high, x.high) + (x.low - quotient * divisor.low);
    struct estimate result = {quotient, remainder / divisor.high};
    return result;
}

PORTABLE struct estimate estimate_root(struct estimate x) {
    double root = sqrt(x.high);
    struct estimate result = {root, (fma(-root, root, x.high) + x.low) / (2 * root)};
    return result;
}

PORTABLE struct estimate estimate_of_count(uint64_t count) {
    struct estimate x = {count >> 53 ? NAN : (double)count, 0};
    return x;
}

/* The nearest f64 to a value that is right to 70 bits, or NaN where that is in doubt. */
PORTABLE double estimate_nearest(struct estimate x) {
    double doubt = x.high * 0x1p-70;
    double nearest = x.high + (x.low + doubt);
    return nearest == x.high + (x.low - doubt) ? nearest : NAN;
}

/* It is NaN if more than 20 bits cancel. */
PORTABLE struct estimate estimate_variance(struct totals totals, uint64_t count, uint64_t ddof) {
    struct estimate sum = estimate_of_limbs(totals.sum);
    struct estimate mean_part = estimate_times(sum, sum);
    struct estimate x = estimate_times(estimate_of_limbs(totals.squares), estimate_of_count(count));
    double least = x.high * 0x1p-20;
    double rest = add_with_error(&x.high, -mean_part.high) + (x.low - mean_part.low);
    x.low = add_with_error(&x.high, rest);
    x.high = x.high > least ? x.high : NAN;
    return estimate_over(x,
                         estimate_times(estimate_of_count(count), estimate_of_count(count - ddof)));
}

PORTABLE double estimate_mean(struct totals totals, uint64_t count) {
    return estimate_nearest(estimate_over(estimate_of_limbs(totals.sum), estimate_of_count(count)));
}

/* What result_spread gives for finite values. */
PORTABLE double estimate_spread(struct totals totals, uint64_t count, int op, uint64_t ddof) {
    struct estimate x = {0, 0};
    if (op_is_centered(op))
        x = estimate_variance(totals, count, ddof);
    else
        x = estimate_of_limbs(totals.squares);
    return estimate_nearest(op_takes_root(op) ? estimate_root(x) : x);
}
