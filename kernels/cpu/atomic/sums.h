/* The short sums of a run of slots, and their way into the changes. */
#pragma once

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/vector.h"

/* Arrays of terms and sums go on to a multiple of this, so that no vector loop has a scalar end. */
enum { BLOCK = 32 };

PORTABLE uint64_t padded(uint64_t count) { return divide_up(count, BLOCK) * BLOCK; }

/* Sum i is high[i] + low[i]. It is lost unless both are finite. */
struct sums {
    _Alignas(CACHE_LINE) double high[RUN], low[RUN];
    unsigned count;
    uint64_t slot;            /* the first */
    uint64_t element;         /* likewise, if they are in a row */
    const uint64_t *elements; /* if not: each one's, or NO_ELEMENT */

    /* For the few that are not plain. Where `is_empty` is NULL, each sum has a term. */
    bool (*is_empty)(const struct sums *sums, unsigned i);
    void (*add_terms)(const struct sums *sums, unsigned i, struct long_sum *into);
    const void *source;
};

/* A value as f64. It is an infinity or a NaN for any value that is not finite, and for an integer
 * beyond WHOLE_LIMIT. */
PORTABLE double term_of(int type, uint64_t bits) {
    if (type == TYPE_F64 || type == TYPE_F32 || type == TYPE_BF16)
        return value_as_double(type, bits);
    if (type_is_float(type))
        return value_as_double(type, bits) + (value_is_finite(type, bits) ? -0.0 : NAN);
    if (type_size(type) < sizeof bits)
        return whole_as_double((int64_t)(type == TYPE_BOOL ? bits != 0 : index_row(type, bits)));
    const uint64_t above = (uint64_t)WHOLE_LIMIT, below = type == TYPE_I64 ? above : 0;
    return bits + below < above + below ? whole_as_double((int64_t)bits) : NAN;
}

/* The terms of a run of values, padded with zeros. */
void terms_load(const struct span *values, uint64_t begin, unsigned count, double *terms);

/* For sums whose first terms are in `high`. */
void sums_begin(struct sums *sums);

/* Each adds a term to each sum. The second is for what other sums have in `low`. */
void sums_add(struct sums *sums, const double *terms);
void sums_add_low(struct sums *sums, const double *terms);

/* Adds each sum to its element's old value, and stores the result in the changes. A float target
 * must round to nearest. */
void sums_finish(const struct cpu_scatter *scatter, const struct sums *sums,
                 struct finisher *finisher);
