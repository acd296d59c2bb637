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

#include "kernels/cuda/atomic/device.cuh"

enum { LOADS_AT_ONCE = 4 }; /* in a thread: enough to keep memory busy */

static const unsigned NO_SLOT = ~0U;

/* One pass, over the `width` slots from `first`. */
struct pass {
    struct task task;
    struct span listed;
    struct changes changes;
    struct slot_form form;
    struct report *report;
    uint64_t first, width;
    uint64_t index_limit; /* the number of slots, or less where that makes an i32 negative */
    bool checks_indices, same_values, blind;
    bool counts_points; /* `listed` has points; see points.cuh */
};

/* Whether a task's sums need neither carries nor marks, which an integer's sum of zero can do
 * without. Its atomics then return nothing, and no thread waits for one. */
PORTABLE bool adds_blindly(const struct task &task) {
    return fold_of(&task) == FOLD_DIGITS &&
           (task.input.type == TYPE_I32 || task.input.type == TYPE_I64) &&
           task.output.type == task.input.type && !task.ceiling &&
           atomic_update_count(&task) < 1U << 31;
}

/* For a pass that has its task, its list and its changes. */
PORTABLE void pass_open(struct pass *pass, bool checks_indices) {
    uint64_t count = pass->changes.count;
    pass->first = 0;
    pass->index_limit = pass->listed.type == TYPE_I32 ? at_most(count, 1U << 31) : count;
    pass->checks_indices = checks_indices;
    pass->same_values =
        pass->task.input.memory == MEMORY_SCALAR && pass->task.recipe.op != OP_EXCHANGE;
    pass->blind = adds_blindly(pass->task);
}

PORTABLE bool pass_sums_i32(const struct pass &pass) {
    return pass.blind && pass.task.output.type == TYPE_I32;
}

/* `extremes` are as for slot_form_of. */
PORTABLE struct slot_form pass_form(const struct pass &pass, struct extremes extremes) {
    if (pass_sums_i32(pass) || pass.counts_points)
        return {FOLD_SUM, sizeof(wide), {0, 1}};
    return slot_form_of(&pass.task, extremes);
}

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

/* A thread's share of a tile of updates, loaded before any is used. Slots count from the pass's
 * first, and are NO_SLOT outside the pass. */
template <class Folder, class Index, int threads, int count> struct loaded_updates {
    using Bits = typename Folder::Bits;
    Bits bits[count];
    unsigned slots[count];

    /* From the range's update number `at`. Calls bad(update, index) for an index out of range. */
    template <class Bad>
    __device__ loaded_updates(const struct pass &pass, struct range range, unsigned at, Bad bad) {
#pragma unroll
        for (int i = 0; i < count; i += LOADS_AT_ONCE)
            load(pass, range, at + i * threads, bits + i, slots + i, bad);
    }

    /* Past the range's end it loads the last update again, since a branch makes each load wait. */
    template <class Bad>
    static __device__ void load(const struct pass &pass, struct range range, unsigned at,
                                Bits *bits, unsigned *slots, Bad bad) {
        unsigned last = (unsigned)(range.end - range.begin) - 1;
        Index indices[LOADS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            indices[i] =
                __ldcs((Index *)pass.listed.address + range.begin + min(at + i * threads, last));
            bits[i] = (Bits)pass.task.input.bits;
        }
        if (!pass.same_values) {
#pragma unroll
            for (int i = 0; i < LOADS_AT_ONCE; i++)
                bits[i] = Folder::load(pass, range.begin + min(at + i * threads, last));
        }
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            bool exists = at + i * threads <= last;
            bool in_range = indices[i] < pass.index_limit;
            bool wanted = exists & in_range & (indices[i] - pass.first < pass.width);
            slots[i] = wanted ? (unsigned)(indices[i] - pass.first) : NO_SLOT;
            if (exists & !in_range & pass.checks_indices)
                bad(range.begin + at + i * threads, indices[i]);
        }
    }
};

/* Out of line, which keeps the record out of the registers. */
static __device__ __noinline__ void note_fault(struct fault_record *record, uint64_t update,
                                               uint64_t index) {
    fault_merge(record, {1, update, index});
}

/* A block calls add(slot, term) for the updates in every `step`-th tile from number `first`. */
template <class Folder, class Index, int threads, class Add>
static __device__ __forceinline__ void fold_tiles(const struct pass &pass, struct range updates,
                                                  unsigned first, unsigned step, Add add) {
    const int tile = threads * LOADS_AT_ONCE;
    struct fault_record bad = {};
    int count = (int)(updates.end - updates.begin);
    for (int at = first * tile; at < count; at += step * tile) {
        loaded_updates<Folder, Index, threads, LOADS_AT_ONCE> loaded(
            pass, updates, at + threadIdx.x,
            [&](uint64_t update, uint64_t index) { note_fault(&bad, update, index); });
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            unsigned slot = loaded.slots[i];
            auto term = Folder::term(pass, loaded.bits[i], &slot);
            if (slot != NO_SLOT)
                add(slot, term);
            __syncwarp();
        }
    }
    report_fault(pass.report, FAULT_INDEX, bad);
}

/* New values for every `stride`-th of the first `end` slots from `begin`, where `slots` starts with
 * the task's slot `first`. They go to the changes, or to the target if the changes have no values.
 * For whole warps. */
template <class Folder>
static __device__ void finish_slots(const struct pass &pass, const struct slots &slots,
                                    uint64_t first, unsigned begin, unsigned end, unsigned stride) {
    const int at_once = Folder::finishes_at_once;
    void *target = pass.task.output.address;
    unsigned size = Folder::target_size(pass);
    if (!pass.changes.values && report_has_fault(pass.report))
        return;
    struct finisher finisher = {};
    EACH_TOGETHER (at, begin, end, at_once * stride) {
        uint64_t elements[at_once], olds[at_once];
#pragma unroll
        for (int i = 0; i < at_once; i++) {
            elements[i] = changes_element(&pass.changes, first + min(at + i * stride, end - 1));
            olds[i] = element_load(target, size, elements[i] == NO_ELEMENT ? 0 : elements[i]);
        }
#pragma unroll
        for (int i = 0; i < at_once; i++) {
            unsigned slot = at + i * stride;
            if (slot >= end || elements[i] == NO_ELEMENT)
                continue;
            struct finished result = Folder::finish(pass, slots, slot, elements[i], olds[i]);
            finisher_note(&finisher, result, elements[i]);
            if (Folder::keeps_remainders && pass.changes.values)
                changes_store(&pass.changes, size, first + slot, result.bits, result.remainder);
            else if (pass.changes.values)
                element_store(pass.changes.values, size, first + slot, result.bits);
            else if (result.bits != olds[i])
                element_store(target, size, elements[i], result.bits);
        }
    }
    report_finishes(pass.report, finisher);
}
