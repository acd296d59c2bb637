#include "kernels/cpu/reduce/lanes.h"

#include <math.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "kernels/cpu/reduce/reduce.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `k` */
#define FOR_LANES(k) _Pragma("omp simd") for (unsigned k = 0; k < LANES; k++)

PORTABLE const char *first_row(const struct sheet *sheet) {
    return sheet->rows_in_place ? sheet->first : sheet->end;
}

PORTABLE const char *next_row(const struct sheet *sheet, const char *values, uint64_t row) {
    return row + 1 == sheet->rows_in_place ? sheet->end : values + sheet->row_bytes;
}

/* It may lie past the array's end, which does no harm. */
PORTABLE void prefetch_row(const struct sheet *sheet, int type, uint64_t row) {
    for (unsigned byte = 0; byte < LANES * type_size(type); byte += CACHE_LINE)
        __builtin_prefetch(sheet->first + row * sheet->row_bytes + byte);
}

/* Of a finite f16 or FP8. Unlike value_as_double it multiplies no subnormal number, which some
 * processors do slowly. Only for a subnormal value is the second reading the lesser. */
PORTABLE float short_float_as_f32(int type, uint32_t bits) {
    struct type_traits traits = type_traits(type);
    uint32_t one_binade = 1 << 23, rebias = (uint32_t)(127 - traits.bias) * one_binade;
    uint32_t sign = bits & (uint32_t)type_sign_bit(type);
    uint32_t as_normal = ((bits ^ sign) << (23 - traits.fraction_bits)) + rebias;
    uint32_t as_subnormal =
        f32_to_bits(f32_from_bits(as_normal + one_binade) - f32_from_bits(rebias + one_binade));
    return f32_from_bits(LESSER(as_normal, as_subnormal) | sign << (traits.bytes == 1 ? 24 : 16));
}

PORTABLE double lane_value(const char *row, int type, unsigned lane) {
    uint64_t bits = element_load(row, type_size(type), lane);
    if (type == TYPE_F64 || type == TYPE_F32 || type == TYPE_BF16)
        return value_as_double(type, bits);
    return short_float_as_f32(type, (uint32_t)bits);
}

/* Once for each width, as the compiler fills its vectors only with variables of that width. */
#define DEFINE_SURVEY(bits)                                                                        \
    PORTABLE struct magnitudes survey_##bits(const struct sheet *sheet, int type, bool adds,       \
                                             double *restrict lane_sums) {                         \
        uint##bits##_t greatest[LANES], below_least[LANES];                                        \
        double sums[LANES];                                                                        \
        FOR_LANES(k) {                                                                             \
            greatest[k] = 0;                                                                       \
            below_least[k] = UINT##bits##_MAX;                                                     \
            sums[k] = -0.0;                                                                        \
        }                                                                                          \
        const char *values = first_row(sheet);                                                     \
        for (uint64_t row = 0; row < sheet->rows; values = next_row(sheet, values, row++)) {       \
            prefetch_row(sheet, type, row + ROWS / 2);                                             \
            FOR_LANES(k) {                                                                         \
                uint##bits##_t magnitude = ((const uint##bits##_t *)values)[k] & INT##bits##_MAX;  \
                greatest[k] = GREATER(greatest[k], magnitude);                                     \
                below_least[k] = LESSER(below_least[k], (uint##bits##_t)(magnitude - 1));          \
                if (adds)                                                                          \
                    sums[k] += lane_value(values, type, k);                                        \
            }                                                                                      \
        }                                                                                          \
        uint##bits##_t top = 0, below = UINT##bits##_MAX;                                          \
        _Pragma("omp simd reduction(max : top) reduction(min : below)") for (unsigned k = 0;       \
                                                                             k < LANES; k++) {     \
            top = GREATER(top, greatest[k]);                                                       \
            below = LESSER(below, below_least[k]);                                                 \
        }                                                                                          \
        if (adds)                                                                                  \
            FOR_LANES(k) lane_sums[k] = sums[k];                                                   \
        return (struct magnitudes){top, (uint##bits##_t)(below + 1)};                              \
    }
DEFINE_SURVEY(8)
DEFINE_SURVEY(16)
DEFINE_SURVEY(32)
DEFINE_SURVEY(64)

PORTABLE struct magnitudes survey_typed(const struct sheet *sheet, int type, bool adds,
                                        double *sums) {
    unsigned size = type_size(type);
    return size == 1   ? survey_8(sheet, type, adds, sums)
           : size == 2 ? survey_16(sheet, type, adds, sums)
           : size == 4 ? survey_32(sheet, type, adds, sums)
                       : survey_64(sheet, type, false, sums);
}

VECTORISED static struct magnitudes survey_any(const struct sheet *sheet, double *sums) {
    switch (sheet->type) {
#define AS_SURVEY(id)                                                                              \
    case TYPE_##id:                                                                                \
        return sums ? survey_typed(sheet, TYPE_##id, true, sums)                                   \
                    : survey_typed(sheet, TYPE_##id, false, sums);
        SHEET_TYPES(AS_SURVEY)
    default:
        __builtin_unreachable();
    }
}

#ifdef __x86_64__
/* All of f16's range fits one level, so only the sums need show whether its values are finite. */
__attribute__((target("avx512f,f16c"))) static struct magnitudes
survey_by_f16c(const struct sheet *sheet, double *lane_sums) {
    enum { WIDTH = sizeof(__m512d) / sizeof(double), VECTORS = LANES / WIDTH };
    __m512d sums[VECTORS], all = _mm512_setzero_pd();
    for (unsigned k = 0; k < VECTORS; k++)
        sums[k] = _mm512_set1_pd(-0.0);
    const char *values = first_row(sheet);
    for (uint64_t row = 0; row < sheet->rows; values = next_row(sheet, values, row++)) {
        prefetch_row(sheet, TYPE_F16, row + ROWS);
        for (unsigned k = 0; k < VECTORS; k++)
            sums[k] +=
                _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)values + k)));
    }
    for (unsigned k = 0; k < VECTORS; k++) {
        _mm512_storeu_pd(lane_sums + k * WIDTH, sums[k]);
        all += sums[k];
    }
    bool finite = isfinite(_mm512_reduce_add_pd(all));
    return (struct magnitudes){finite ? type_max_bits(TYPE_F16) : type_nan_bits(TYPE_F16), 1};
}
#endif

struct magnitudes survey_lanes(const struct sheet *sheet, double sums[LANES]) {
#ifdef __x86_64__
    if (sheet->type == TYPE_F16 && sums && __builtin_cpu_supports("avx512f"))
        return survey_by_f16c(sheet, sums);
#endif
    return survey_any(sheet, sums);
}

/* Adds a term to a sum that is far larger, and returns what that rounded off. */
PORTABLE double add_to_level(double *sum, double term) {
    double old = *sum;
    *sum = old + term;
    return term - (*sum - old);
}

/* The square may be too long for an f64, but what is rounded off is not. */
PORTABLE double add_square_to_level(double *sum, double root) {
    double old = *sum;
    *sum = fma(root, root, old);
    return fma(root, root, old - *sum);
}

PORTABLE double add_to_first_level(double *sum, enum term term, double x, double y) {
    switch (term) {
    case TERM_VALUE:
        return add_to_level(sum, x);
    case TERM_SQUARE:
        return add_to_level(sum, x * x);
    case TERM_PRODUCT:
        return add_to_level(sum, x * y);
    case TERM_PRODUCT_ERROR:
        return add_to_level(sum, fma(x, y, -(x * y)));
    default:
        return add_square_to_level(sum, x - y);
    }
}

PORTABLE void sum_in_levels(enum term term, int type, int count, const struct sheet *a,
                            const struct sheet *b, struct levels *restrict levels) {
    double first[LANES], second[LANES], third[LANES], last[LANES];
    FOR_LANES(k) {
        first[k] = levels->anchors[0];
        second[k] = count > 2 ? levels->anchors[1] : 0;
        third[k] = count > 3 ? levels->anchors[2] : 0;
        last[k] = -0.0;
    }
    const char *xs = first_row(a), *ys = first_row(b);
    for (uint64_t row = 0; row < a->rows; row++) {
        prefetch_row(a, type, row + ROWS);
        if (term >= TERM_PRODUCT)
            prefetch_row(b, type, row + ROWS);
        FOR_LANES(k) {
            double rest = add_to_first_level(&first[k], term, lane_value(xs, type, k),
                                             lane_value(ys, type, k));
            rest = count > 2 ? add_to_level(&second[k], rest) : rest;
            rest = count > 3 ? add_to_level(&third[k], rest) : rest;
            last[k] += rest;
        }
        xs = next_row(a, xs, row);
        ys = next_row(b, ys, row);
    }
    FOR_LANES(k) {
        levels->sums[0][k] = first[k] - levels->anchors[0];
        if (count > 2)
            levels->sums[1][k] = second[k] - levels->anchors[1];
        if (count > 3)
            levels->sums[2][k] = third[k] - levels->anchors[2];
        levels->sums[count - 1][k] = last[k];
    }
}

PORTABLE void sum_terms(enum term term, int type, const struct sheet *a, const struct sheet *b,
                        struct levels *levels) {
    bool few_exponents =
        type == TYPE_F16 || type_size(type) == 1; /* products span 80 bits at most */
    if (levels->count == 2 || few_exponents)
        sum_in_levels(term, type, 2, a, b, levels);
    else if (levels->count == 3)
        sum_in_levels(term, type, 3, a, b, levels);
    else
        sum_in_levels(term, type, MOST_LEVELS, a, b, levels);
}

PORTABLE void sum_typed(enum term term, int type, const struct sheet *a, const struct sheet *b,
                        struct levels *levels) {
    if (term == TERM_VALUE)
        sum_terms(TERM_VALUE, type, a, a, levels);
    else if (term == TERM_SQUARE)
        sum_terms(TERM_SQUARE, type, a, a, levels);
    else if (term == TERM_PRODUCT)
        sum_terms(TERM_PRODUCT, type, a, b, levels);
    else if (type == TYPE_F64)
        sum_terms(TERM_PRODUCT_ERROR, type, a, b, levels);
    else
        sum_in_levels(TERM_SQUARED_DIFFERENCE, type, 2, a, b, levels);
}

VECTORISED static void sum_any(enum term term, const struct sheet *a, const struct sheet *b,
                               struct levels *levels) {
    switch (a->type) {
#define AS_SUM(id)                                                                                 \
    case TYPE_##id:                                                                                \
        sum_typed(term, TYPE_##id, a, b, levels);                                                  \
        break;
        SHEET_TYPES(AS_SUM)
    }
}

void sum_lanes(enum term term, const struct sheet *a, const struct sheet *b,
               struct levels *levels) {
    sum_any(term, a, b, levels);
}
