/* Works out new values from short sums. Vector instructions do those whose result is an ordinary
 * number, and mark the rest to be done singly. */
#include "kernels/cpu/atomic/sums.h"

#define WIDE_FLOATS(X) X(F64) X(F32) X(F16) X(BF16)
#define SIZES(X) X(1) X(2) X(4) X(8)

union run_of_elements {
    uint8_t u8[RUN];
    uint16_t u16[RUN];
    uint32_t u32[RUN];
    uint64_t u64[RUN];
};

/* What the vector loops read and write. They return whether any mark is not 0. */
struct lanes {
    _Alignas(CACHE_LINE) union run_of_elements olds, news;
    uint64_t marks[RUN];
    uint64_t largest; /* the bits of the greatest magnitude that needs no closer look */
};

/* The magnitude of a narrower float that is nearest, if that is normal and finite. */
PORTABLE uint64_t narrowed(int type, uint64_t magnitude) {
    struct type_traits wide = type_traits(TYPE_F64), narrow = type_traits(type);
    int dropped = wide.fraction_bits - narrow.fraction_bits;
    uint64_t rounded = magnitude + (1ULL << dropped >> 1) - 1 + (magnitude >> dropped & 1);
    return (rounded >> dropped) - ((uint64_t)(wide.bias - narrow.bias) << narrow.fraction_bits);
}

PORTABLE bool round_floats(int type, const struct sums *restrict sums,
                           struct lanes *restrict lanes) {
    const unsigned size = type_size(type), count = padded(sums->count);
    const uint64_t least = 1ULL << type_traits(type).fraction_bits, largest = lanes->largest;
    uint64_t any = 0;
    for (unsigned i = 0; i < count; i++) {
        double high = sums->high[i], low = sums->low[i];
        double old = term_of(type, element_load(&lanes->olds, size, i));
        double lost = add_with_error(&low, add_with_error(&high, old));
        double total = high, rest = add_with_error(&total, low);
        uint64_t bits = f64_to_bits(low == 0 ? high : total); /* high has a zero's sign */
        if (type != TYPE_F64) {
            uint64_t toward_zero = bits - ((bits ^ f64_to_bits(rest)) >> 63);
            bits = rest == 0 ? bits : toward_zero | 1; /* as rounded_to_odd does */
        }
        uint64_t wide = value_magnitude(TYPE_F64, bits);
        uint64_t magnitude = type == TYPE_F64 ? wide : wide ? narrowed(type, wide) : 0;
        uint64_t mark = magnitude > largest ? 1 : magnitude < least ? wide : 0;
        mark |= f64_to_bits(lost) << 1;
        element_store(&lanes->news, size, i, magnitude | bits >> 63 << (8 * size - 1));
        any |= lanes->marks[i] = mark;
    }
    return any;
}

/* A 64-bit total is plain within 2^62 of zero, which no wrapped one is. */
PORTABLE bool add_integers(unsigned size, int type, const struct sums *restrict sums,
                           struct lanes *restrict lanes) {
    const uint64_t above = at_most(lanes->largest, 1ULL << 62);
    const uint64_t below = type_is_signed_integer(type) ? above : 0;
    const unsigned count = padded(sums->count);
    uint64_t any = 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t old = index_row(type, element_load(&lanes->olds, size, i));
        uint64_t total = old + (uint64_t)double_as_whole(sums->high[i]);
        uint64_t mark = fabs(sums->high[i]) < WHOLE_LIMIT ? f64_to_bits(sums->low[i]) << 1 : 1;
        mark |= total + below > above + below || old + below > above + below ? 1 : 0;
        element_store(&lanes->news, size, i, total);
        any |= lanes->marks[i] = mark;
    }
    return any;
}

VECTORISED static bool finish_in_vectors(const struct task *task, const struct sums *sums,
                                         struct lanes *lanes) {
    int type = task->output.type;
#define ROUND_AS(id)                                                                               \
    if (type == TYPE_##id && !task->remainders.kept)                                               \
        return round_floats(TYPE_##id, sums, lanes);
    WIDE_FLOATS(ROUND_AS)
#define ADD_AS(size)                                                                               \
    if (type_size(type) == (size) && !type_is_float(type))                                         \
        return add_integers(size, type, sums, lanes);
    SIZES(ADD_AS)
    for (unsigned i = 0; i < sums->count; i++)
        lanes->marks[i] = 1;
    return true;
}

static struct finished finish_rare(const struct task *task, const struct sums *sums, unsigned i,
                                   uint64_t element, uint64_t old, uint64_t remainder) {
    int type = task->output.type;
    if (sums->low[i] == 0 && isfinite(sums->high[i]) && !task->remainders.kept) {
        struct number sum = number_decode(TYPE_F64, f64_to_bits(sums->high[i]));
        return finish_number(task, type, number_add(number_decode(type, old), sum), element);
    }
    struct long_sum sum = {{0}, 0};
    sums->add_terms(sums, i, &sum);
    return long_sum_finish(task, &sum, element, old, remainder);
}

PORTABLE void finish_marked_as(int type, const struct task *restrict task, struct changes changes,
                               const struct sums *restrict sums, const struct lanes *lanes,
                               struct finisher *finisher) {
    unsigned size = type_size(type);
    for (unsigned i = 0; i < sums->count; i++) {
        uint64_t element = sums->elements ? sums->elements[i] : sums->element + i;
        if (!lanes->marks[i] || element == NO_ELEMENT)
            continue;
        uint64_t old = element_load(&lanes->olds, size, i);
        uint64_t remainder =
            task->remainders.kept ? remainder_load(&task->remainders, size, element, old) : 0;
        struct short_sum sum = {sums->high[i], sums->low[i],
                                !isfinite(sums->high[i] + sums->low[i])};
        struct finished result = {old, 0, EVENT_NONE, remainder};
        if (sum.high != 0 || !sums->is_empty || !sums->is_empty(sums, i)) {
            if (!type_is_float(type) || !finish_short_sum(task, type, sum, old, remainder, &result))
                result = finish_rare(task, sums, i, element, old, remainder);
            result = finished_within_limits(task, type, result);
        }
        changes_store(&changes, size, sums->slot + i, result.bits, result.remainder);
        finisher_note(finisher, result, element);
    }
}

static void finish_marked(const struct cpu_scatter *scatter, const struct sums *sums,
                          const struct lanes *lanes, struct finisher *finisher) {
    int type = scatter->task.output.type;
#define FINISH_AS(id)                                                                              \
    if (type == TYPE_##id) {                                                                       \
        finish_marked_as(TYPE_##id, &scatter->task, scatter->changes, sums, lanes, finisher);      \
        return;                                                                                    \
    }
    WIDE_FLOATS(FINISH_AS)
    finish_marked_as(type, &scatter->task, scatter->changes, sums, lanes, finisher);
}

static void load_olds(const struct span *target, const struct sums *sums, char *olds) {
    size_t size = type_size(target->type);
    memset(olds + sums->count * size, 0, (padded(sums->count) - sums->count) * size);
    if (!sums->elements) {
        memcpy(olds, span_at(target, sums->element), sums->count * size);
        return;
    }
    for (unsigned i = 0; i < sums->count; i++) {
        uint64_t element = sums->elements[i];
        element_store(olds, size, i,
                      element == NO_ELEMENT ? 0 : element_load(target->address, size, element));
    }
}

void sums_finish(const struct cpu_scatter *scatter, const struct sums *sums,
                 struct finisher *finisher) {
    const struct task *task = &scatter->task;
    size_t size = type_size(task->output.type);
    uint64_t largest = type_max_bits(task->output.type);
    struct lanes lanes;
    lanes.largest = task->ceiling ? at_most(largest, task->ceiling) : largest;
    load_olds(&task->output, sums, (char *)&lanes.olds);
    bool marked = finish_in_vectors(task, sums, &lanes);
    memcpy((char *)scatter->changes.values + sums->slot * size, &lanes.news, sums->count * size);
    if (marked)
        finish_marked(scatter, sums, &lanes, finisher);
}
