/* The cells' logic for both widths, and a table of every conversion's plan. A small convert looks
 * its plan up on the device, since making one takes longer than the convert. */
#pragma once

#include <type_traits>

#include "kernels/element/conversion.h"

template <class cell_type> struct cells_of {
    using cell = cell_type;
    using real = std::conditional_t<sizeof(cell) == 4, float, double>;
#include "kernels/element/cells.h"
};

enum { PLANS = TYPE_END * TYPE_END * ROUND_END * OVERFLOW_END };

/* The plan there lacks only the seed. */
PORTABLE unsigned plan_index(int from, int to, const struct recipe *recipe) {
    return ((from * TYPE_END + to) * ROUND_END + recipe->round) * OVERFLOW_END + recipe->overflow;
}
