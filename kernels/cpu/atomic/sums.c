/* Adds runs of terms to runs of short sums, in vector instructions. */
#include "kernels/cpu/atomic/sums.h"

/* The last block overlaps the one before it. */
PORTABLE void load_as(int type, const void *restrict values, uint64_t count,
                      double *restrict terms) {
    const unsigned size = type_size(type);
    for (uint64_t i = 0; count < BLOCK && i < count; i++)
        terms[i] = term_of(type, element_load(values, size, i));
    for (uint64_t block = 0; count >= BLOCK && block < count; block += BLOCK) {
        uint64_t first = at_most(block, count - BLOCK);
        for (uint64_t i = 0; i < BLOCK; i++)
            terms[first + i] = term_of(type, element_load(values, size, first + i));
    }
}

VECTORISED static void load(const struct span *values, uint64_t begin, unsigned count,
                            double *terms) {
    for (uint64_t i = 0; i < BLOCK; i++)
        terms[padded(count) - BLOCK + i] = 0;
    if (values->memory == MEMORY_SCALAR) {
        double term = term_of(values->type, values->bits);
        for (unsigned i = 0; i < count; i++)
            terms[i] = term;
        return;
    }
#define LOAD_AS(id, ...)                                                                           \
    case TYPE_##id:                                                                                \
        load_as(TYPE_##id, span_at(values, begin), count, terms);                                  \
        break;
    switch (values->type) {
        TYPES(LOAD_AS)
    default:
        break;
    }
}

void terms_load(const struct span *values, uint64_t begin, unsigned count, double *terms) {
    load(values, begin, count, terms);
}

void sums_begin(struct sums *sums) { memset(sums->low, 0, padded(sums->count) * sizeof(double)); }

VECTORISED static void add_low(double *restrict lows, const double *restrict terms,
                               uint64_t count) {
    for (uint64_t i = 0; i < padded(count); i++) {
        double low = lows[i];
        lows[i] = add_with_error(&low, terms[i]) == 0 ? low : NAN;
    }
}

/* Whether any addition rounded, as few do if the terms are narrower than f64. */
VECTORISED static bool add_high(double *restrict highs, const double *restrict terms,
                                uint64_t count, double *restrict errors) {
    uint64_t any = 0;
    for (uint64_t i = 0; i < padded(count); i++) {
        errors[i] = add_with_error(&highs[i], terms[i]);
        any |= f64_to_bits(errors[i]);
    }
    return any;
}

void sums_add_low(struct sums *sums, const double *terms) {
    add_low(sums->low, terms, sums->count);
}

void sums_add(struct sums *sums, const double *terms) {
    _Alignas(CACHE_LINE) double errors[RUN];
    if (add_high(sums->high, terms, sums->count, errors))
        sums_add_low(sums, errors);
}
