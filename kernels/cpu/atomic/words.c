/* Between values and a fold's words, in vector instructions. */
#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/vector.h"

/* Calls `function` with a constant type, and a constant operation where that is min or max. A float
 * is folded in no other way. */
#define WITH_CONSTANTS(function, id, ...)                                                          \
    if (type == TYPE_##id) {                                                                       \
        if (op == OP_MIN)                                                                          \
            function(OP_MIN, TYPE_##id, __VA_ARGS__);                                              \
        else if (op == OP_MAX)                                                                     \
            function(OP_MAX, TYPE_##id, __VA_ARGS__);                                              \
        else if (!type_is_float(TYPE_##id))                                                        \
            function(op, TYPE_##id, __VA_ARGS__);                                                  \
    }

PORTABLE void words_as(int op, int type, const void *restrict values, unsigned count,
                       uint64_t *restrict words) {
    for (unsigned i = 0; i < count; i++)
        words[i] = word_of_bits(op, type, element_load(values, type_size(type), i));
}

VECTORISED static void words_of_array(int op, int type, const void *values, unsigned count,
                                      uint64_t *words) {
#define WORDS_AS(id, ...) WITH_CONSTANTS(words_as, id, values, count, words)
    TYPES(WORDS_AS)
}

void words_of_values(int op, const struct span *values, uint64_t begin, unsigned count,
                     uint64_t *words) {
    if (values->memory != MEMORY_SCALAR) {
        words_of_array(op, values->type, span_at(values, begin), count, words);
        return;
    }
    uint64_t word = word_of_bits(op, values->type, values->bits);
    for (unsigned i = 0; i < count; i++)
        words[i] = word;
}

PORTABLE void apply_as(int op, int type, enum fold fold, const void *restrict words,
                       const void *restrict olds, uint64_t count, void *restrict news) {
    const unsigned size = type_size(type);
    fold = op == OP_MIN || op == OP_MAX ? FOLD_MAX : fold;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t word = element_load(words, size > 4 ? 8 : 4, i), old = element_load(olds, size, i);
        element_store(news, size, i, word ? word_apply(fold, op, type, old, word) : old);
    }
}

VECTORISED static void apply_to_array(int op, int type, enum fold fold, const void *words,
                                      const void *olds, uint64_t count, void *news) {
#define APPLY_AS(id, ...) WITH_CONSTANTS(apply_as, id, fold, words, olds, count, news)
    TYPES(APPLY_AS)
}

void words_apply(const struct task *task, const void *words, struct chunk elements, void *values) {
    int type = task->output.type;
    apply_to_array(task->recipe.op, type, fold_of(task), words,
                   span_at(&task->output, elements.begin), elements.end - elements.begin,
                   (char *)values + elements.begin * type_size(type));
}
