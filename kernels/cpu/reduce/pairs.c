/* The CPU's inner loops for reductions of two operands. */
#include "kernels/element/reduce/pairs.h"

#include "kernels/cpu/reduce/reduce.h"
#include "kernels/cpu/vector.h"

PORTABLE void widen_typed(double *restrict to, const void *restrict from, int type, uint64_t stride,
                          unsigned count) {
    unsigned size = type_size(type);
    if (stride > 1) {
        for (unsigned k = 0; k < count; k++)
            to[k] = pair_widen(type, element_load(from, size, k * stride));
        return;
    }
    prefetch_after(from, count * size);
    for (unsigned k = 0; k < count; k++)
        to[k] = pair_widen(type, element_load(from, size, k));
}

VECTORISED static void widen(double *to, const struct span *span, uint64_t at, uint64_t stride,
                             unsigned count) {
    const char *from = (const char *)span->address + at * type_size(span->type);
    switch (span->type) {
#define AS_WIDEN(id, ...)                                                                          \
    case TYPE_##id:                                                                                \
        widen_typed(to, from, TYPE_##id, stride, count);                                           \
        break;
        TYPES(AS_WIDEN)
    default:
        __builtin_unreachable();
    }
}

/* Adds the odd pairs of a strip that begins at `at`, and leaves zeros in their place. */
PORTABLE void take_odd_pairs(struct accumulator *accumulator, const struct task *task,
                             struct pair_strip strip, uint64_t at) {
    unsigned odd = 0;
    for (unsigned k = 0; k < strip.count; k++)
        odd += pair_is_odd(strip.a[k], strip.b[k]);
    for (unsigned k = 0; odd && k < strip.count; k++, at += task->recipe.inner) {
        if (!pair_is_odd(strip.a[k], strip.b[k]))
            continue;
        strip.a[k] = strip.b[k] = 0;
        if (task->recipe.op == OP_MAXDIFF)
            extreme_merge(&accumulator->extreme, extreme_of_pair(task, at));
        else
            totals_add_pair(accumulator->totals, &accumulator->census, task, at);
    }
}

/* For maxdiff. Rounding keeps order, so f32's own arithmetic rules out most of its strips. */
PORTABLE bool may_hold_wider_pair(const struct task *task, uint64_t at, unsigned count,
                                  struct widest_pair widest) {
    if (task->input.type != TYPE_F32 || task->aux.type != TYPE_F32 || task->recipe.inner > 1)
        return true;
    const uint32_t *a = (const uint32_t *)task->input.address + at;
    const uint32_t *b = (const uint32_t *)task->aux.address + at;
    prefetch_after(a, count * sizeof *a);
    prefetch_after(b, count * sizeof *b);
    uint32_t greatest = 0; /* as bits, of which a NaN has the highest */
    for (unsigned k = 0; k < count; k++)
        greatest = GREATER(greatest, f32_to_bits(fabsf(f32_from_bits(a[k]) - f32_from_bits(b[k]))));
    /* One unit allows for the widest having been rounded twice. */
    return greatest && greatest + 1 >= f32_to_bits((float)widest.nearest);
}

VECTORISED static void add_strips(struct accumulator *accumulator, const struct task *task,
                                  uint64_t at, uint64_t count) {
    const struct recipe *recipe = &task->recipe;
    _Alignas(CACHE_LINE) double a[CPU_STRIP], b[CPU_STRIP], terms[CPU_STRIP];
    struct limbs products = accumulator->totals.squares;
    struct widest_pair widest = {0, 0};
    for (uint64_t start = 0; start < count; start += CPU_STRIP, at += CPU_STRIP * recipe->inner) {
        struct pair_strip strip = {a, b, terms, (unsigned)at_most(count - start, CPU_STRIP),
                                   CPU_STRIP_BITS};
        if (recipe->op == OP_MAXDIFF && !may_hold_wider_pair(task, at, strip.count, widest))
            continue;
        widen(a, &task->input, at, recipe->inner, strip.count);
        widen(b, &task->aux, at, recipe->inner, strip.count);
        take_odd_pairs(accumulator, task, strip, at);
        if (recipe->op == OP_DOT)
            limbs_add_products(products, strip, a, b);
        else if (recipe->op == OP_MAXDIFF)
            widest_pair_add_strip(&widest, strip);
        else
            limbs_add_squared_differences(products, strip);
    }
    extreme_merge(&accumulator->extreme, extreme_of_widest_pair(widest));
}

void accumulate_pairs(struct accumulator *accumulator, const struct task *task, uint64_t at,
                      uint64_t count) {
    add_strips(accumulator, task, at, count);
    census_count_values(&accumulator->census, &task->recipe, count);
}
