/* The parts from which the kernels that fold updates are made. A folder stands for one form of slot
 * and one size of value:
 *
 *   load    an update's value, where they are not all the same
 *   term    what its slot takes. Whole warps call it, and it may give one thread's term to another
 *           and leave the first with NO_SLOT
 *   add     folds a term into a slot, in shared or in global memory
 *   merge   folds a slot in shared memory into one in global memory
 *   finish  the new value of an element
 */
#pragma once

#include "kernels/cuda/atomic/pass.cuh"

/* The updates are read once a pass, and are streamed so that the slots stay in the cache. */
template <class T> struct folder_of {
    using Bits = T;
    using Loader = folder_of; /* the least class that has the same `load` */
    static const unsigned empty = 0;
    static const bool keeps_remainders = false;
    static const int finishes_at_once = LOADS_AT_ONCE;

    static __device__ Bits load(const struct pass &pass, uint64_t update) {
        return __ldcs((Bits *)pass.task.input.address + update);
    }

    static __device__ unsigned target_size(const struct pass &) { return sizeof(Bits); }
};

/* `type` is that of values and target alike, or TYPE_NONE for any two. */
template <int type, class Bits> struct digit_folder : folder_of<Bits> {
    using Loader = std::conditional_t<type == TYPE_NONE, digit_folder, folder_of<Bits>>;
    static const int finishes_at_once = 1;

    static __device__ int input_type(const struct pass &pass) {
        return type ? type : pass.task.input.type;
    }

    static __device__ Bits load(const struct pass &pass, uint64_t update) {
        return type ? folder_of<Bits>::load(pass, update) : span_element(&pass.task.input, update);
    }

    static __device__ struct pieces term(const struct pass &pass, Bits bits, unsigned *) {
        return pieces_of_value(input_type(pass), bits, pass.form.window);
    }

    template <bool in_shared>
    static __device__ void add(const struct slots &slots, unsigned slot, struct pieces pieces) {
        add_to_digits<in_shared>(slots, slot, pieces);
    }

    static __device__ void merge(const struct slots &to, unsigned slot, const struct slots &from,
                                 unsigned line) {
        for (int digit = 0; digit < from.form.window.digits; digit++)
            if (int64_t amount = ((int64_t *)from.words)[digit * (unsigned)from.count + line])
                add_to_digit<false>(to, slot, digit, amount);
        if (unsigned marks = slots_marks(&from)[line])
            atomicOr(&slots_marks(&to)[slot], marks);
    }

    static __device__ unsigned target_size(const struct pass &pass) {
        return type_size(type ? type : pass.task.output.type);
    }

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t element, uint64_t old) {
        return finish_digits(&pass.task, type ? type : pass.task.output.type, &slots, slot, element,
                             old);
    }
};

/* For i64. */
struct count_folder : digit_folder<TYPE_I64, wide> {
    struct count {
        wide bits;
        bool blind;
    };

    static __device__ struct count term(const struct pass &pass, wide bits, unsigned *) {
        return {bits, pass.blind};
    }

    template <bool in_shared>
    static __device__ void add(const struct slots &slots, unsigned slot, struct count count) {
        int64_t low = (int32_t)count.bits; /* signed, so that a small value has no high part */
        int64_t high = ((int64_t)count.bits >> DIGIT_BITS) + (low < 0);
        if (!count.blind)
            return add_to_digits<in_shared>(
                slots, slot, pieces_of_value(TYPE_I64, count.bits, slots.form.window));
        fold_word<in_shared>(FOLD_MODULO, (wide *)slots.words + slot, (wide)low);
        if (high)
            fold_word<in_shared>(FOLD_MODULO, (wide *)slots.words + slots.count + slot, (wide)high);
    }
};

/* For a task that keeps remainders. */
template <int type, class Bits> struct total_folder : digit_folder<type, Bits> {
    static const bool keeps_remainders = true;

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t element, uint64_t old) {
        return finish_total(&pass.task, type ? type : pass.task.output.type, &slots, slot, element,
                            old);
    }
};

/* The least class that has the same `term`, `add` and `merge`. */
template <class Folder> struct adder_of { using Adder = Folder; };
template <int type, class Bits> struct adder_of<total_folder<type, Bits>> {
    using Adder = digit_folder<type, Bits>;
};

/* `type` is the target's, or TYPE_NONE for any of its size. */
template <enum fold fold, int type, class Bits> struct word_folder : folder_of<Bits> {
    using Word = std::conditional_t<sizeof(Bits) == sizeof(wide), wide, unsigned>;

    /* In a form that shows the compiler what it can be. */
    static __device__ int op(const struct pass &pass) {
        int given = pass.task.recipe.op;
        return fold == FOLD_MAX   ? (given == OP_MIN ? OP_MIN : OP_MAX)
               : fold == FOLD_OR  ? (given == OP_AND ? OP_AND : OP_OR)
               : fold == FOLD_XOR ? OP_XOR
                                  : OP_ADD;
    }

    static __device__ int target_type(const struct pass &pass) {
        return type ? type : pass.task.output.type;
    }

    static __device__ Word term(const struct pass &pass, Bits bits, unsigned *) {
        return (Word)word_of_bits(op(pass), target_type(pass), bits);
    }

    template <bool in_shared>
    static __device__ void add(const struct slots &slots, unsigned slot, Word word) {
        fold_word<in_shared>(fold, (Word *)slots.words + slot, word);
    }

    static __device__ void merge(const struct slots &to, unsigned slot, const struct slots &from,
                                 unsigned line) {
        if (Word word = ((Word *)from.words)[line])
            add<false>(to, slot, word);
    }

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t, uint64_t old) {
        Word word = ((Word *)slots.words)[slot];
        return {word ? (Bits)word_apply(fold, op(pass), target_type(pass), old, word) : old};
    }
};

template <class Word> struct exchange_folder : word_folder<FOLD_MAX, TYPE_NONE, Word> {
    using Loader = exchange_folder;

    static __device__ Word load(const struct pass &, uint64_t update) { return (Word)update + 1; }

    static __device__ Word term(const struct pass &, Word number, unsigned *) { return number; }

    static __device__ unsigned target_size(const struct pass &pass) {
        return type_size(pass.task.output.type);
    }

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t, uint64_t old) {
        Word last = ((Word *)slots.words)[slot];
        return {last ? span_element(&pass.task.input, last - 1) : old};
    }
};

static __device__ __noinline__ struct finished finish_integer(const struct task &task,
                                                              __int128 total, uint64_t element) {
    return finish_number(&task, task.output.type, number_from_wide(total, 0), element);
}

/* For FOLD_SUM. */
struct sum_folder : folder_of<unsigned> {
    static __device__ wide term(const struct pass &, unsigned bits, unsigned *slot) {
        *slot = bits ? *slot : NO_SLOT;
        return (wide)(int32_t)bits;
    }

    template <bool in_shared>
    static __device__ void add(const struct slots &slots, unsigned slot, wide amount) {
        fold_word<in_shared>(FOLD_MODULO, (wide *)slots.words + slot, amount);
    }

    static __device__ void merge(const struct slots &to, unsigned slot, const struct slots &from,
                                 unsigned line) {
        if (wide amount = ((wide *)from.words)[line])
            add<false>(to, slot, amount);
    }

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t element, uint64_t old) {
        int64_t total = ((int64_t *)slots.words)[slot] + (int32_t)old;
        if (total == (int32_t)total)
            return {(uint32_t)total};
        return finish_integer(pass.task, total, element);
    }
};

/* A relaxed add of f32 or f16, in f32. */
template <int type, class Bits> struct float_folder : folder_of<Bits> {
    static const unsigned empty = 0x80000000; /* -0, the only float that changes no other */

    /* A float add in shared memory is a compare-and-swap loop, so crowds are combined first. */
    static __device__ float term(const struct pass &, Bits bits, unsigned *slot) {
        float value = float_of(type, bits);
        for (unsigned left = __ballot_sync(FULL_WARP, *slot != NO_SLOT); left;) {
            unsigned leader = __ffs(left) - 1;
            bool joins = *slot == __shfl_sync(FULL_WARP, *slot, leader);
            unsigned joined = __ballot_sync(FULL_WARP, joins);
            if (__popc(joined) < CROWD)
                break;
            float sum = joins ? value : -0.0F;
            for (int distance = WARP / 2; distance; distance /= 2)
                sum += __shfl_xor_sync(FULL_WARP, sum, distance);
            if (threadIdx.x % WARP == leader)
                value = sum;
            else if (joins)
                *slot = NO_SLOT;
            left &= ~joined;
        }
        return value;
    }

    template <bool>
    static __device__ void add(const struct slots &slots, unsigned slot, float value) {
        atomicAdd((float *)slots.words + slot, value);
    }

    static __device__ void merge(const struct slots &to, unsigned slot, const struct slots &from,
                                 unsigned line) {
        if (((unsigned *)from.words)[line] != empty)
            add<false>(to, slot, ((float *)from.words)[line]);
    }

    static __device__ struct finished finish(const struct pass &, const struct slots &slots,
                                             unsigned slot, uint64_t, uint64_t old) {
        if (((unsigned *)slots.words)[slot] == empty)
            return {old};
        return {float_bits(type, float_of(type, old) + ((float *)slots.words)[slot])};
    }
};
