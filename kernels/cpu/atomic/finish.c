/* Works out new values from short sums. Vector instructions do those whose result is an ordinary
 * number, and mark the rest to be done singly. */
#include "kernels/cpu/atomic/sums.h"

union run_of_elements {
    uint8_t u8[RUN];
    uint16_t u16[RUN];
    uint32_t u32[RUN];
    uint64_t u64[RUN];
};

/* What the vector loops read and write. Those that round return whether any mark is not 0. */
struct workings {
    _Alignas(CACHE_LINE) union run_of_elements olds;
    uint64_t news[RUN], marks[RUN];
    uint64_t largest; /* the bits of the greatest magnitude that needs no closer look */
};

/* `narrows` unless the type is f64. */
PORTABLE bool round_floats(bool narrows, int type, const struct sums *restrict sums,
                           struct workings *restrict workings) {
    const struct type_traits wide = type_traits(TYPE_F64), own = type_traits(type);
    const uint64_t dropped = wide.fraction_bits - own.fraction_bits;
    const uint64_t rebias = (uint64_t)(wide.bias - own.bias) << own.fraction_bits;
    const uint64_t least = 1ULL << own.fraction_bits, largest = workings->largest;
    const uint64_t sign = type_sign_bit(type), count = padded(sums->count);
    const uint64_t unlike_zero = own.family == FAMILY_FNUZ ? UINT64_MAX : INT64_MAX; /* no -0 */
    _Alignas(CACHE_LINE) double olds[RUN];
    terms_load(&(struct span){{&workings->olds}, count, (uint8_t)type, MEMORY_HOST}, 0,
               (unsigned)count, olds);
    uint64_t any = 0;
    for (uint64_t i = 0; i < count; i++) {
        double high = sums->high[i], low = sums->low[i];
        double lost = add_with_error(&low, add_with_error(&high, olds[i]));
        double total = high, rest = add_with_error(&total, low);
        uint64_t bits = f64_to_bits(low == 0 ? high : total); /* high has a zero's sign */
        uint64_t magnitude = bits & INT64_MAX;
        if (narrows) { /* to odd, as rounded_to_odd does, and then to nearest */
            uint64_t odd = (magnitude - ((bits ^ f64_to_bits(rest)) >> 63)) | 1;
            odd = rest == 0 ? magnitude : odd;
            uint64_t pushed = odd + (1ULL << dropped >> 1) - 1 + (odd >> dropped & 1);
            magnitude = ((pushed >> dropped) - rebias) & all_if(magnitude != 0);
        }
        workings->news[i] = magnitude | (sign & (0 - (bits >> 63)));
        workings->marks[i] = all_if(magnitude > largest) | f64_to_bits(lost) << 1 |
                             (all_if(magnitude < least) & bits & unlike_zero);
        any |= workings->marks[i];
    }
    return any;
}

/* A 64-bit total is plain within 2^62 of zero, which no wrapped one is. */
PORTABLE bool round_integers(int type, const struct sums *restrict sums,
                             struct workings *restrict workings) {
    const uint64_t above = at_most(workings->largest, 1ULL << 62);
    const uint64_t below = type_is_signed_integer(type) ? above : 0, count = padded(sums->count);
    integers_widen(type, &workings->olds, (unsigned)count, workings->news);
    uint64_t any = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t old = workings->news[i], total = old + (uint64_t)double_as_whole(sums->high[i]);
        workings->news[i] = total;
        workings->marks[i] = ~all_if(fabs(sums->high[i]) < WHOLE_LIMIT) |
                             f64_to_bits(sums->low[i]) << 1 | all_if(old + below > above + below) |
                             all_if(total + below > above + below);
        any |= workings->marks[i];
    }
    return any;
}

PORTABLE void store_as(unsigned size, const uint64_t *restrict news, unsigned count,
                       void *restrict values) {
    for (unsigned i = 0; i < count; i++)
        element_store(values, size, i, news[i]);
}

VECTORISED static bool finish_in_vectors(const struct task *task, const struct sums *sums,
                                         struct workings *workings, void *values) {
    if (task->remainders.kept) {
        memset(workings->marks, 1, sums->count * sizeof *workings->marks);
        return true;
    }
    int type = task->output.type;
    bool marked = type == TYPE_F64      ? round_floats(false, TYPE_F64, sums, workings)
                  : type_is_float(type) ? round_floats(true, type, sums, workings)
                                        : round_integers(type, sums, workings);
    unsigned size = type_size(type);
    size == 8   ? store_as(8, workings->news, sums->count, values)
    : size == 4 ? store_as(4, workings->news, sums->count, values)
    : size == 2 ? store_as(2, workings->news, sums->count, values)
                : store_as(1, workings->news, sums->count, values);
    return marked;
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
                               const struct sums *restrict sums, const struct workings *workings,
                               struct finisher *finisher) {
    unsigned size = type_size(type);
    for (unsigned i = 0; i < sums->count; i++) {
        uint64_t element = sums->elements ? sums->elements[i] : sums->element + i;
        if (!workings->marks[i] || element == NO_ELEMENT)
            continue;
        uint64_t old = element_load(&workings->olds, size, i);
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

#define WIDE_FLOATS(X) X(F64) X(F32) X(F16) X(BF16)

static void finish_marked(const struct cpu_scatter *scatter, const struct sums *sums,
                          const struct workings *workings, struct finisher *finisher) {
    int type = scatter->task.output.type;
#define FINISH_AS(id)                                                                              \
    if (type == TYPE_##id) {                                                                       \
        finish_marked_as(TYPE_##id, &scatter->task, scatter->changes, sums, workings, finisher);   \
        return;                                                                                    \
    }
    WIDE_FLOATS(FINISH_AS)
    finish_marked_as(type, &scatter->task, scatter->changes, sums, workings, finisher);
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
    struct workings workings;
    workings.largest = task->ceiling ? at_most(largest, task->ceiling) : largest;
    load_olds(&task->output, sums, (char *)&workings.olds);
    if (finish_in_vectors(task, sums, &workings,
                          (char *)scatter->changes.values + sums->slot * size))
        finish_marked(scatter, sums, &workings, finisher);
}
