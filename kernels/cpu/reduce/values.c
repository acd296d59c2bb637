/* The CPU's inner loops for reductions: a run of consecutive values, a strip at a time. */
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/cpu/vector.h"
#include "kernels/element/reduce/terms.h"

/* Once for each width, as the compiler fills its vectors only with variables of that width. */
#define DEFINE_BOUNDS(bits)                                                                        \
    PORTABLE struct bounds bounds_of_##bits(const uint##bits##_t *values, unsigned count,          \
                                            bool is_float) {                                       \
        uint##bits##_t unsigned_min = UINT##bits##_MAX, unsigned_max = 0;                          \
        int##bits##_t signed_min = INT##bits##_MAX, signed_max = INT##bits##_MIN;                  \
        uint##bits##_t below_least = UINT##bits##_MAX;                                             \
        unsigned zeros = 0;                                                                        \
        for (unsigned k = 0; k < count; k++) {                                                     \
            uint##bits##_t value = values[k];                                                      \
            uint##bits##_t magnitude = value & INT##bits##_MAX;                                    \
            unsigned_min = LESSER(unsigned_min, value);                                            \
            unsigned_max = GREATER(unsigned_max, value);                                           \
            signed_min = LESSER(signed_min, (int##bits##_t)value);                                 \
            signed_max = GREATER(signed_max, (int##bits##_t)value);                                \
            below_least = LESSER(below_least, (uint##bits##_t)(magnitude - 1));                    \
            zeros += !(is_float ? magnitude : value);                                              \
        }                                                                                          \
        return (struct bounds){unsigned_min,                                                       \
                               unsigned_max,                                                       \
                               (uint##bits##_t)signed_min,                                         \
                               (uint##bits##_t)signed_max,                                         \
                               (uint##bits##_t)(below_least + 1),                                  \
                               zeros};                                                             \
    }
DEFINE_BOUNDS(8)
DEFINE_BOUNDS(16)
DEFINE_BOUNDS(32)
DEFINE_BOUNDS(64)

/* The strip that begins at `start`, without its bounds. */
PORTABLE struct value_strip strip_at(const void *values, uint64_t count, uint64_t start, int type) {
    unsigned size = type_size(type);
    const char *first = (const char *)values + start * size;
    unsigned length = (unsigned)LESSER(count - start, CPU_STRIP);
    if (count > CPU_STRIP)
        prefetch_after(first, CPU_STRIP * size);
    return (struct value_strip){.values = first, .count = length, .count_bits = CPU_STRIP_BITS};
}

/* Keeps a strip with holes on the fast way. Returns the number of NaNs. */
PORTABLE unsigned replace_nans(void *to, const void *from, unsigned count, int type,
                               uint64_t filler) {
    unsigned nans = 0;
    EXACT_SUMS(nans)
    for (unsigned k = 0; k < count; k++) {
        uint64_t bits = element_load(from, type_size(type), k);
        bool nan = value_is_nan(type, bits);
        nans += nan;
        element_store(to, type_size(type), k, nan ? filler : bits);
    }
    return nans;
}

/* Finds the strip's bounds. Given a `copy`, it moves there if it holds NaNs, with `filler` in their
 * place. Returns how many those were. */
PORTABLE unsigned survey_strip(struct value_strip *strip, int type, union strip_room *copy,
                               uint64_t filler) {
    unsigned size = type_size(type);
    bool is_float = type_is_float(type);
    for (unsigned nans = 0;;) {
        strip->bounds = size == 1   ? bounds_of_8(strip->values, strip->count, is_float)
                        : size == 2 ? bounds_of_16(strip->values, strip->count, is_float)
                        : size == 4 ? bounds_of_32(strip->values, strip->count, is_float)
                                    : bounds_of_64(strip->values, strip->count, is_float);
        if (!copy || !bounds_hold_nan(strip->bounds, type))
            return nans;
        nans = replace_nans(copy, strip->values, strip->count, type, filler);
        strip->values = copy;
    }
}

/* f32 and bf16 take a dozen passes at most, and their squares are f64. */
PORTABLE bool suits_passes(struct value_strip strip, int type) {
    return (type == TYPE_F32 || type == TYPE_BF16) &&
           bounds_greatest_magnitude(strip.bounds, type) <= type_max_bits(type);
}

PORTABLE void add_in_passes(struct totals totals, struct value_strip strip, int type) {
    _Alignas(CACHE_LINE) double values[CPU_STRIP], squares[CPU_STRIP];
    for (unsigned k = 0; k < strip.count; k++) {
        uint64_t bits = element_load(strip.values, type_size(type), k);
        values[k] = value_as_double(type == TYPE_F32 ? TYPE_F32 : TYPE_BF16, bits);
        squares[k] = values[k] * values[k];
    }
    limbs_add_terms(totals.sum, values, strip.count, strip.count_bits);
    if (totals.squares.count)
        limbs_add_terms(totals.squares, squares, strip.count, strip.count_bits);
}

PORTABLE void add_to_totals(struct accumulator *accumulator, int op, int type, bool with_squares,
                            const void *values, uint64_t count) {
    struct totals totals = totals_at(accumulator->limbs, 1, false, type, with_squares);
    struct census census = accumulator->census;
    union strip_room copy;
    for (uint64_t start = 0; start < count; start += CPU_STRIP) {
        struct value_strip strip = strip_at(values, count, start, type);
        census.nans +=
            survey_strip(&strip, type, op == OP_STATS ? NULL : &copy, filler_for_sums(type));
        if (strip_is_narrow(strip, type, with_squares)) {
            totals_add_strip(totals, strip, type);
        } else if (suits_passes(strip, type)) {
            add_in_passes(totals, strip, type);
        } else {
            for (unsigned k = 0; k < strip.count; k++)
                totals_add_value(totals, &census, type,
                                 element_load(strip.values, type_size(type), k));
            continue;
        }
        census_add_strip(&census, strip.bounds, type);
        if (with_squares)
            census_rank_strip(&census, strip.bounds, type);
    }
    accumulator->census = census;
}

/* Strips are ranked by their bounds. Only the best is searched, if it wins and an index is wanted.
 */
PORTABLE void add_to_extreme(struct extreme *extreme, const struct recipe *recipe, int type,
                             const void *values, uint64_t count, uint64_t index) {
    int op = recipe->op;
    bool skip_nan = recipe->flags & FLAG_SKIP_NAN;
    struct extreme best = extreme_none();
    union strip_room copy;
    for (uint64_t start = 0; start < count; start += CPU_STRIP) {
        struct value_strip strip = strip_at(values, count, start, type);
        if (survey_strip(&strip, type, skip_nan ? &copy : NULL, filler_for_extreme(type, op)) ==
            strip.count)
            continue;
        uint64_t rank = bounds_hold_nan(strip.bounds, type)
                            ? RANK_OF_NAN
                            : bounds_highest_rank(strip.bounds, type, op);
        extreme_merge(&best, (struct extreme){rank, index + start});
    }
    if (!op_seeks_index(op) || !extreme_beats(best, *extreme)) {
        extreme_merge(extreme, best);
        return;
    }
    for (uint64_t k = best.index - index; k < LESSER(count, best.index - index + CPU_STRIP); k++)
        extreme_add_value(extreme, type, op, skip_nan, element_load(values, type_size(type), k),
                          index + k);
}

#define DEFINE_ACCUMULATE(id, ...)                                                                 \
    VECTORISED static void accumulate_##id(struct accumulator *accumulator,                        \
                                           const struct recipe *recipe, const void *values,        \
                                           uint64_t count, uint64_t index) {                       \
        if (op_seeks_extreme(recipe->op))                                                          \
            add_to_extreme(&accumulator->extreme, recipe, TYPE_##id, values, count, index);        \
        else if (op_needs_squares(recipe->op))                                                     \
            add_to_totals(accumulator, recipe->op, TYPE_##id, true, values, count);                \
        else                                                                                       \
            add_to_totals(accumulator, recipe->op, TYPE_##id, false, values, count);               \
    }
TYPES(DEFINE_ACCUMULATE)

void accumulate_values(struct accumulator *accumulator, const struct task *task, const void *values,
                       uint64_t count, uint64_t index) {
    switch (task->input.type) {
#define AS_ACCUMULATE(id, ...)                                                                     \
    case TYPE_##id:                                                                                \
        accumulate_##id(accumulator, &task->recipe, values, count, index);                         \
        break;
        TYPES(AS_ACCUMULATE)
    }
    census_count_values(&accumulator->census, &task->recipe, count);
}
