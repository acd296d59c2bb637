/* Two f64 hold almost any short sum exactly, and tell when they do not. */
#pragma once

#include "kernels/element/native.h"

/* The sum is high + low, unless it is lost, as it is after an infinity or a NaN. */
struct short_sum {
    double high, low;
    bool lost;
};

/* It starts from -0, which only other -0 leave as it is. */
PORTABLE struct short_sum short_sum_empty(void) {
    struct short_sum sum = {-0.0, 0, false};
    return sum;
}

PORTABLE void short_sum_add(struct short_sum *sum, double value) {
    sum->lost |= add_with_error(&sum->low, add_with_error(&sum->high, value)) != 0;
}
