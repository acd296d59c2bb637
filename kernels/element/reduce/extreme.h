/* What min, max, absmax, argmin and argmax gather: the highest rank, and where it first occurs.
 * maxdiff gathers the same, with a difference in both fields. */
#pragma once

#include "kernels/element/value.h"

#define EXTREME_NOWHERE UINT64_MAX
#define RANK_OF_NAN UINT64_MAX

/* Only argmin and argmax rely on the index for more than whether there is a value. */
struct extreme {
    uint64_t rank, index;
};

PORTABLE bool op_seeks_index(int op) { return op == OP_ARGMIN || op == OP_ARGMAX; }

PORTABLE bool op_seeks_extreme(int op) {
    return op == OP_MIN || op == OP_MAX || op == OP_ABSMAX || op == OP_MAXDIFF ||
           op_seeks_index(op);
}

PORTABLE struct extreme extreme_none(void) {
    struct extreme none = {0, EXTREME_NOWHERE};
    return none;
}

PORTABLE bool extreme_beats(struct extreme a, struct extreme b) {
    return a.rank > b.rank || (a.rank == b.rank && a.index < b.index);
}

PORTABLE void extreme_merge(struct extreme *into, struct extreme other) {
    if (extreme_beats(other, *into))
        *into = other;
}

PORTABLE void extreme_add_value(struct extreme *extreme, int type, int op, bool skip_nan,
                                uint64_t bits, uint64_t index) {
    bool nan = value_is_nan(type, bits);
    struct extreme value = {nan ? RANK_OF_NAN : value_rank(type, op, bits), index};
    if (!(nan && skip_nan))
        extreme_merge(extreme, value);
}

/* In the input's type; for absmax, a magnitude. */
PORTABLE uint64_t extreme_bits(struct extreme extreme, int type, int op) {
    bool nan = type_is_float(type) && extreme.rank == RANK_OF_NAN;
    return nan ? type_nan_bits(type) : value_of_rank(type, op, extreme.rank);
}
