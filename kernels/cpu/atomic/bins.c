/* binning_row for a run of points, an axis at a time and in vector instructions. Meanwhile a
 * point's row is a whole f64, or NaN once the point is left out. */
#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/vector.h"

#define USUAL_POINT_TYPES(X) X(F64) X(F32) X(I64) X(I32) X(U8)

PORTABLE void load_as(int type, const void *restrict points, unsigned stride, unsigned count,
                      double *restrict x) {
    for (uint64_t i = 0; i < count; i++)
        x[i] = coordinate_load(points, type, i * stride);
}

PORTABLE void load_axis(int type, const void *points, unsigned rank, unsigned count, double *x) {
#define LOAD_AS(id)                                                                                \
    case TYPE_##id:                                                                                \
        rank == 1 ? load_as(TYPE_##id, points, 1, count, x)                                        \
                  : load_as(TYPE_##id, points, rank, count, x);                                    \
        return;
    switch (type) {
        USUAL_POINT_TYPES(LOAD_AS)
    default:
        load_as(type, points, rank, count, x);
    }
}

/* Guesses as ruler_bin does, and leaves to it the points that miss. The bin of a point outside the
 * axis is of no account, here and in the search. */
PORTABLE void guess_bins(struct ruler ruler, const double *restrict x, unsigned count,
                         double *restrict bins) {
    const double last = ruler.bins - 1;
    uint64_t missed = 0;
    for (unsigned i = 0; i < count; i++) {
        double position = (x[i] - ruler.low) * ruler.bins_per_unit;
        double nearest = position + 3 * WHOLE_LIMIT - 3 * WHOLE_LIMIT;
        double guess = nearest > position ? nearest - 1 : nearest;
        double upper = (guess + 1) * ruler.step + ruler.low;
        upper = upper < ruler.high ? upper : ruler.high;
        uint64_t fits = all_if(guess * ruler.step + ruler.low <= x[i]) & all_if(x[i] < upper) &
                        all_if(guess <= last);
        uint64_t misses = all_if(x[i] >= ruler.low) & all_if(x[i] <= ruler.high) & ~fits;
        bins[i] = f64_from_bits((f64_to_bits(guess) & fits) | misses); /* a NaN if it misses */
        missed |= misses;
    }
    for (unsigned i = 0; missed && i < count; i++)
        if (isnan(bins[i]))
            bins[i] = (double)ruler_bin(&ruler, x[i]);
}

/* All points take each step together, so that none waits for its own last one. */
PORTABLE void search_bins(struct ruler ruler, const double *restrict x, unsigned count,
                          double *restrict bins) {
    uint64_t below[RUN];
    for (unsigned i = 0; i < count; i++)
        below[i] = 0;
    for (uint64_t left = (uint64_t)ruler.bins; left > 1; left -= left / 2) {
        const double *restrict middles = ruler.edges + left / 2;
        for (unsigned i = 0; i < count; i++)
            below[i] += left / 2 & all_if(middles[below[i]] <= x[i]);
    }
    for (unsigned i = 0; i < count; i++)
        bins[i] = whole_as_double((int64_t)below[i]);
}

PORTABLE void add_axis(struct ruler ruler, bool flow, const double *restrict x,
                       const double *restrict bins, unsigned count, double *restrict rows) {
    const double under = flow ? 0 : NAN, first = flow, over = flow ? ruler.bins + 1 : NAN;
    const double places = ruler.bins + 2 * first;
    for (unsigned i = 0; i < count; i++) {
        double place = x[i] < ruler.low ? under : NAN;
        place = x[i] >= ruler.low ? first + bins[i] : place;
        rows[i] = rows[i] * places + (x[i] > ruler.high ? over : place);
    }
}

VECTORISED static unsigned bin_run(const struct binning *binning, const struct span *points,
                                   uint64_t first, unsigned count, uint64_t *restrict rows) {
    _Alignas(CACHE_LINE) double x[RUN], bins[RUN], so_far[RUN];
    for (unsigned i = 0; i < count; i++)
        so_far[i] = 0;
    for (unsigned axis = 0; axis < binning->rank; axis++) {
        struct ruler ruler = binning->rulers[axis];
        load_axis(points->type, span_at(points, first * binning->rank + axis), binning->rank, count,
                  x);
        if (ruler.edges)
            search_bins(ruler, x, count, bins);
        else
            guess_bins(ruler, x, count, bins);
        add_axis(ruler, binning->flow, x, bins, count, so_far);
    }
    uint64_t left_out = 0;
    for (unsigned i = 0; i < count; i++) {
        rows[i] = so_far[i] >= 0 ? (uint64_t)double_as_whole(so_far[i]) : NO_ELEMENT;
        left_out += rows[i] >> 63;
    }
    return (unsigned)left_out;
}

unsigned bin_points(const struct binning *binning, const struct span *points, uint64_t first,
                    unsigned count, uint64_t *rows) {
    return bin_run(binning, points, first, count, rows);
}
