/* The quickest way through a plain sum of floats that are narrower than f64. Values are laid out as
 * a sheet, and one pass finds its bounds and sums each column in an f64. A column is short, so its
 * sum is exact for more data than a strip's, and the limbs are touched less often. */
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/element/reduce/strip.h"

enum { COLUMNS = 32, ROW_BITS = 6, ROWS = 1 << ROW_BITS };

/* False, with nothing added, if a value is not finite or a column's sum may have been rounded. */
PORTABLE bool add_sheet(struct accumulator *into, int type, const char *values, unsigned rows) {
    unsigned size = type_size(type);
    double sums[COLUMNS];
    uint32_t greatest[COLUMNS], below_least[COLUMNS];
    for (unsigned k = 0; k < COLUMNS; k++) {
        sums[k] = -0.0;
        greatest[k] = 0;
        below_least[k] = UINT32_MAX;
    }
    for (; rows--; values += COLUMNS * size) {
        prefetch_after(values, COLUMNS * size);
#pragma omp simd
        for (unsigned k = 0; k < COLUMNS; k++) {
            uint32_t bits = (uint32_t)element_load(values, size, k);
            uint32_t magnitude = bits & (uint32_t)(type_sign_bit(type) - 1);
            greatest[k] = GREATER(greatest[k], magnitude);
            below_least[k] = LESSER(below_least[k], magnitude - 1);
            sums[k] += value_as_double(type, bits);
        }
    }
    uint32_t top = 0, below = UINT32_MAX;
    for (unsigned k = 0; k < COLUMNS; k++) {
        top = GREATER(top, greatest[k]);
        below = LESSER(below, below_least[k]);
    }
    int grid = coarse_grid((struct value_strip){.count_bits = ROW_BITS}, value_ceiling(type, top));
    if (top > type_max_bits(type) || value_exponent(type, (uint32_t)(below + 1)) < grid)
        return false;

    int64_t total = 0;
    uint64_t other_than_minus_zero = 0;
    for (unsigned k = 0; k < COLUMNS; k++) {
        total += (int64_t)(sums[k] * f64_power_of_two(-grid));
        other_than_minus_zero |= f64_to_bits(sums[k]) ^ f64_to_bits(-0.0);
    }
    limbs_add(totals_at(into->limbs, 1, false, type, false).sum, total, 64, grid);
    into->census.sightings |= other_than_minus_zero ? SAW_FINITE : 0;
    return true;
}

PORTABLE uint64_t add_sheets(struct accumulator *into, int type, const char *values,
                             uint64_t count) {
    uint64_t done = 0;
    for (unsigned rows; (rows = (unsigned)at_most((count - done) / COLUMNS, ROWS));
         done += rows * COLUMNS)
        if (!add_sheet(into, type, values + done * type_size(type), rows))
            break;
    return done;
}

VECTORISED static uint64_t add_sheets_of_any(struct accumulator *accumulator, int type,
                                             const void *values, uint64_t count) {
    return type == TYPE_F32    ? add_sheets(accumulator, TYPE_F32, values, count)
           : type == TYPE_BF16 ? add_sheets(accumulator, TYPE_BF16, values, count)
           : type == TYPE_F16  ? add_sheets(accumulator, TYPE_F16, values, count)
                               : 0;
}

uint64_t accumulate_sheets(struct accumulator *accumulator, int type, const void *values,
                           uint64_t count) {
    return add_sheets_of_any(accumulator, type, values, count);
}
