/* How a large task goes through its slots a pass at a time, with the folder that suits it. */
#pragma once

#include "kernels/cuda/atomic/atomic.cuh"
#include "kernels/cuda/atomic/folders.cuh"
#include "kernels/cuda/atomic/loops.cuh"

template <enum fold fold, class Visit> bool with_word_folder(unsigned size, Visit visit) {
    return size == 1   ? visit(word_folder<fold, TYPE_NONE, uint8_t>())
           : size == 2 ? visit(word_folder<fold, TYPE_NONE, uint16_t>())
           : size == 4 ? visit(word_folder<fold, TYPE_NONE, unsigned>())
                       : visit(word_folder<fold, TYPE_NONE, wide>());
}

/* The floats that have kernels of their own, where their bits need decoding. */
#define COMMON_FLOATS(X) X(F64, wide) X(F32, unsigned) X(F16, uint16_t) X(BF16, uint16_t)

template <class Visit> bool with_digit_folder(const struct task &task, Visit visit) {
    int both = task.input.type == task.output.type ? task.input.type : TYPE_NONE;
    if (task.remainders.kept)
        return both == TYPE_F64   ? visit(total_folder<TYPE_F64, wide>())
               : both == TYPE_F32 ? visit(total_folder<TYPE_F32, unsigned>())
                                  : visit(total_folder<TYPE_NONE, wide>());
#define AS_DIGIT_FOLDER(id, Bits)                                                                  \
    if (both == TYPE_##id)                                                                         \
        return visit(digit_folder<TYPE_##id, Bits>());
    COMMON_FLOATS(AS_DIGIT_FOLDER)
    return both == TYPE_I64 ? visit(count_folder()) : visit(digit_folder<TYPE_NONE, wide>());
}

template <class Visit> bool with_max_folder(int type, Visit visit) {
#define AS_MAX_FOLDER(id, Bits)                                                                    \
    if (type == TYPE_##id)                                                                         \
        return visit(word_folder<FOLD_MAX, TYPE_##id, Bits>());
    COMMON_FLOATS(AS_MAX_FOLDER)
    AS_MAX_FOLDER(I64, wide)
    AS_MAX_FOLDER(I32, unsigned)
    return with_word_folder<FOLD_MAX>(type_size(type), visit);
}

/* Returns visit(folder) for the folder that suits the pass. */
template <class Visit> bool with_folder(const struct pass &pass, Visit visit) {
    unsigned size = type_size(pass.task.output.type);
    if (pass.task.recipe.op == OP_EXCHANGE)
        return pass.form.word_size == 4 ? visit(exchange_folder<unsigned>())
                                        : visit(exchange_folder<wide>());
    switch (pass.form.fold) {
    case FOLD_DIGITS:
        return with_digit_folder(pass.task, visit);
    case FOLD_MAX:
        return with_max_folder(pass.task.output.type, visit);
    case FOLD_OR:
        return with_word_folder<FOLD_OR>(size, visit);
    case FOLD_XOR:
        return with_word_folder<FOLD_XOR>(size, visit);
    case FOLD_MODULO:
        return with_word_folder<FOLD_MODULO>(size, visit);
    case FOLD_SUM:
        return visit(sum_folder());
    default:
        return size == 4 ? visit(float_folder<TYPE_F32, unsigned>())
                         : visit(float_folder<TYPE_F16, uint16_t>());
    }
}

/* Calls run(folder) for each pass of up to `width` slots, until one returns false. */
template <class Run> void fold_in_passes(struct pass *pass, uint64_t width, Run run) {
    for (; pass->first < pass->changes.count; pass->first += width) {
        pass->width = std::min(width, pass->changes.count - pass->first);
        if (!with_folder(*pass, run))
            return;
        pass->checks_indices = false;
    }
}

/* Both ways to fold start at pass->first, and move it past the slots that they finish. The first
 * may stop anywhere, and the second does all that is left. */
void fold_in_buckets(struct scatter *scatter, struct pass *pass);
void fold_by_atomics(struct scatter *scatter, struct pass *pass);
