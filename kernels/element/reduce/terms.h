/* Exact sums of f64 terms of any sizes. Each pass sums the terms' leading bits, as many as an f64
 * has room for, and leaves the rest to the next. */
#pragma once

#include "kernels/element/reduce/strip.h"

/* Uses up the terms, which must be zero or between 2^-910 and 2^1000 in magnitude, as must every
 * bit of them. The limbs must reach 52 bits below the last of those. */
PORTABLE void limbs_add_terms(struct limbs limbs, double *terms, unsigned count, int count_bits) {
    struct value_strip strip = {terms, count, count_bits, {0, 0, 0, 0, 0, 0}};
    for (;;) {
        uint32_t greatest = 0;
        for (unsigned k = 0; k < count; k++) {
            uint32_t high = (uint32_t)(f64_to_bits(terms[k]) >> 32) << 1;
            greatest = high > greatest ? high : greatest;
        }
        /* No pass uses up an infinity or a NaN, which a client may write after the survey. */
        if (!greatest || greatest >= 0x7ff00000U << 1)
            return;
        int ceiling = value_ceiling(TYPE_F64, (uint64_t)greatest << 31);
        double anchor = strip_anchor(strip, ceiling);
        double sum = 0;
        EXACT_SUMS(sum)
        for (unsigned k = 0; k < count; k++) {
            double on_grid = (terms[k] + anchor) - anchor;
            sum += on_grid;
            terms[k] -= on_grid;
        }
        limbs_add_on_grid(limbs, sum, coarse_grid(strip, ceiling));
    }
}
