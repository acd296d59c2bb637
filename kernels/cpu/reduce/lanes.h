/* The vector loops over a sheet: up to 64 rows of 32 floats. Each lane of the rows has sums of its
 * own in f64, so the lanes may be parts of one output or belong to different ones. */
#pragma once

#include "kernels/element/value.h"

enum { LANES = 32, ROW_BITS = 6, ROWS = 1 << ROW_BITS, MOST_LEVELS = 4 };

#define SHEET_TYPES(X) X(F64) X(F32) X(F16) X(BF16) X(E4M3FN) X(E5M2)

/* Rows may overlap. Those that would reach past the data are read from a padded copy of its end. */
struct sheet {
    int type;
    unsigned rows, rows_in_place;
    uint64_t row_bytes; /* from one to the next */
    const char *first;
    char end[2 * LANES * sizeof(double)];
};

/* Bounds on the magnitudes other than zero, as bits. `greatest` is 0 only if there are none. */
struct magnitudes {
    uint64_t greatest, least;
};

/* Given `sums`, it also adds up each lane of a type narrower than f64, exactly or not. */
struct magnitudes survey_lanes(const struct sheet *sheet, double sums[LANES]);

enum term {
    TERM_VALUE,
    TERM_SQUARE,             /* of f64, the nearest f64 to it */
    TERM_PRODUCT,            /* likewise; from here on there are two inputs */
    TERM_PRODUCT_ERROR,      /* what that leaves out; for f64 alone */
    TERM_SQUARED_DIFFERENCE, /* where f64 holds the difference; in two levels alone */
};

/* A lane's sum in levels. Each but the last starts at an anchor so large that adding a term rounds
 * it to a grid, and passes on to the next what it rounded off. */
struct levels {
    int count; /* at least 2 */
    double anchors[MOST_LEVELS];
    double sums[MOST_LEVELS][LANES]; /* without the anchors */
};

/* The sheets have one type and shape. */
void sum_lanes(enum term term, const struct sheet *a, const struct sheet *b, struct levels *levels);
