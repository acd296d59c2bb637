/* Which row of a target an index or a point picks. The edges of an even axis are NumPy's linspace,
 * rounded as it rounds them; a bin holds its lower edge, and the last bin its upper edge too. */
#pragma once

#include "proto/job.h"
#include "proto/number.h"

#define NO_ELEMENT UINT64_MAX

struct ruler {
    double low, high, step, bins_per_unit, bins;
    const double *edges; /* NULL if they are even */
};

struct binning {
    unsigned rank; /* 0 for a job that has indices */
    bool flow;
    struct ruler rulers[MAX_BIN_AXES];
};

/* A negative index comes out larger than any target. */
PORTABLE uint64_t index_row(int type, uint64_t bits) {
    uint64_t sign = type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    return (bits ^ sign) - sign;
}

PORTABLE bool axis_is_uneven(struct bin_axis axis) {
    return axis.low != axis.low && axis.high != axis.high;
}

/* From a valid job's aux operand, which must outlast the binning. */
PORTABLE void binning_read(struct binning *binning, const struct recipe *recipe, const double *aux,
                           uint64_t aux_count) {
    binning->rank = (unsigned)bin_rank(recipe, aux_count);
    binning->flow = recipe->flags & FLAG_FLOW;
    uint64_t edges = 3ULL * binning->rank;
    for (unsigned i = 0; i < binning->rank; i++) {
        struct bin_axis axis = ((const struct bin_axis *)aux)[i];
        const double *own = axis_is_uneven(axis) ? aux + edges : NULL;
        if (own) {
            axis.low = own[0];
            axis.high = own[(uint64_t)axis.bins];
            edges += (uint64_t)axis.bins + 1;
        }
        double width = axis.high - axis.low;
        struct ruler ruler = {axis.low,          axis.high, width / axis.bins,
                              axis.bins / width, axis.bins, own};
        binning->rulers[i] = ruler;
    }
}

/* Of an even axis. Bin numbers are whole doubles here, which spares a conversion for each edge. */
PORTABLE double ruler_edge(const struct ruler *ruler, double bin) {
    if (ruler->step == 0)
        return bin / ruler->bins * (ruler->high - ruler->low) + ruler->low;
    return bin * ruler->step + ruler->low;
}

/* The last bin whose lower edge is at most x, which is from low to high. */
PORTABLE uint64_t ruler_bin(const struct ruler *ruler, double x) {
    double last = ruler->bins - 1;
    if (x == ruler->high)
        return (uint64_t)last;
    if (!ruler->edges) { /* rounding may mislead the guess, and many edges may be equal */
        double position = (x - ruler->low) * ruler->bins_per_unit;
        double guess = (double)(int64_t)(position < last ? position : last);
        if (ruler_edge(ruler, guess) <= x && (guess == last || x < ruler_edge(ruler, guess + 1)))
            return (uint64_t)(int64_t)guess;
    }
    int64_t below = 0;
    for (int64_t left = (int64_t)ruler->bins; left > 1; left -= left / 2) {
        int64_t middle = below + left / 2;
        double edge = ruler->edges ? ruler->edges[middle] : ruler_edge(ruler, (double)middle);
        below = edge <= x ? middle : below;
    }
    return (uint64_t)below;
}

/* As the nearest f64. */
PORTABLE double coordinate_load(const void *coordinates, int type, uint64_t at) {
    if (type == TYPE_F64)
        return ((const double *)coordinates)[at];
    if (type == TYPE_F32)
        return ((const float *)coordinates)[at];
    uint64_t bits = element_load(coordinates, type_size(type), at);
    if (type_is_signed_integer(type))
        return (double)(int64_t)index_row(type, bits);
    if (!type_is_float(type))
        return (double)(type == TYPE_BOOL ? bits != 0 : bits);
    union {
        uint64_t bits;
        double value;
    } wide = {nearest_bits(TYPE_F64, number_decode(type, bits))};
    return wide.value;
}

/* The row of one point of [n, rank] coordinates, or NO_ELEMENT. */
PORTABLE uint64_t binning_row(const struct binning *binning, const void *coordinates, int type,
                              uint64_t point) {
    uint64_t row = 0;
    for (unsigned axis = 0; axis < binning->rank; axis++) {
        const struct ruler *ruler = &binning->rulers[axis];
        double x = coordinate_load(coordinates, type, point * binning->rank + axis);
        uint64_t places = (uint64_t)ruler->bins + 2ULL * binning->flow;
        if (x >= ruler->low && x <= ruler->high)
            row = row * places + binning->flow + ruler_bin(ruler, x);
        else if (binning->flow && x == x)
            row = row * places + (x < ruler->low ? 0 : places - 1);
        else
            return NO_ELEMENT;
    }
    return row;
}
