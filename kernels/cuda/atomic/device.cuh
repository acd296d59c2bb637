/* What the threads of an atomic task share, in the large form and the fused one: the report of
 * faults and tallies, the table in which elements claim slots, and the slots themselves. */
#pragma once

#include <cuda_fp16.h>

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/changes.h"
#include "kernels/element/exact_add.h"

/* The 64-bit type that CUDA's atomics and shuffles take. */
typedef unsigned long long wide;

/* Threads of a warp that part at a loop around an atomic do not join again, and go on one at a
 * time, at a fraction of the speed. So whole warps run this loop, and join after each turn. */
#define EACH_TOGETHER(at, begin, end, stride)                                                      \
    for (auto at = (begin); at - threadIdx.x % WARP < (end); at += (stride), __syncwarp())         \
        if (at < (end))

struct range {
    uint64_t begin, end;
};

enum { CROWD = 4 }; /* threads of a warp with one slot that are worth combining */

enum { FAULT_PARTS = 4, FAULT_PART_BITS = 16 };

/* Each part of `first` is the inverted position above a quarter of the bits. All their maxima then
 * come from the lowest position, with no lock. */
struct fault_report {
    wide count;
    wide first[FAULT_PARTS];
};

/* Starts as zeros. */
struct report {
    struct fault_report faults[FAULT_END];
    struct tallies tallies;
    struct extremes extremes;
    uint64_t declined; /* a quick way has met what it cannot do, so the general one must run */
};

/* This and the three after it are for whole warps. */
static __device__ __forceinline__ void report_fault(struct report *report, enum fault fault,
                                                    struct fault_record found) {
    struct fault_report *record = &report->faults[fault];
    wide key = ~found.position << FAULT_PART_BITS;
    if (found.count && key > *(volatile wide *)record->first)
        for (int part = 0; part < FAULT_PARTS; part++)
            atomicMax(&record->first[part], key | (uint16_t)(found.bits >> part * FAULT_PART_BITS));
    tally_sum(&record->count, found.count);
}

static __device__ __forceinline__ void report_tallies(struct report *report,
                                                      struct tallies tallies) {
    tally_sum((wide *)&report->tallies.clamped, tallies.clamped);
    tally_sum((wide *)&report->tallies.flushed, tallies.flushed);
    tally_sum((wide *)&report->tallies.left_out, tallies.left_out);
}

static __device__ __forceinline__ struct extremes warp_extremes(struct extremes extremes) {
    for (int distance = WARP / 2; distance; distance /= 2)
        extremes_merge(&extremes,
                       {__shfl_xor_sync(FULL_WARP, (wide)extremes.largest, distance),
                        __shfl_xor_sync(FULL_WARP, (wide)extremes.smallest_inverted, distance)});
    return extremes;
}

static __device__ __forceinline__ void report_extremes(struct report *report,
                                                       struct extremes extremes) {
    extremes = warp_extremes(extremes);
    if (threadIdx.x % WARP)
        return;
    volatile struct extremes *known = &report->extremes;
    if (extremes.largest > known->largest)
        atomicMax((wide *)&known->largest, extremes.largest);
    if (extremes.smallest_inverted > known->smallest_inverted)
        atomicMax((wide *)&known->smallest_inverted, extremes.smallest_inverted);
}

PORTABLE bool report_has_fault(const struct report *report) {
    return report->faults[FAULT_INDEX].count | report->faults[FAULT_VALUE].count |
           report->faults[FAULT_SUM].count | report->faults[FAULT_ROOM].count;
}

PORTABLE void report_conclude(const struct report *report, const struct task *task,
                              struct outcome *outcome) {
    if (!report_has_fault(report)) {
        outcome->tallies = report->tallies;
        return;
    }
    struct fault_record faults[FAULT_END];
    for (int fault = 0; fault < FAULT_END; fault++) {
        const struct fault_report *record = &report->faults[fault];
        faults[fault] = {record->count, ~record->first[0] >> FAULT_PART_BITS, 0};
        for (int part = 0; part < FAULT_PARTS; part++)
            faults[fault].bits |= (uint64_t)(uint16_t)record->first[part] << part * FAULT_PART_BITS;
    }
    atomic_conclude(task, faults, report->tallies, outcome);
}

/* A medium task's scratch starts with its report. */
static __device__ __forceinline__ void atomic_conclude_medium(const struct task *task,
                                                              const struct report *report,
                                                              struct outcome *outcome) {
    if (!threadIdx.x)
        report_conclude(report, task, outcome);
}

static __device__ __forceinline__ void report_checks(struct report *report,
                                                     const struct checker &checker) {
    report_fault(report, FAULT_INDEX, checker.bad_indices);
    report_fault(report, FAULT_VALUE, checker.bad_values);
    report_tallies(report, checker.tallies);
}

static __device__ __forceinline__ void report_finishes(struct report *report,
                                                       const struct finisher &finisher) {
    report_fault(report, FAULT_SUM, finisher.overflows);
    tally_sum(&report->faults[FAULT_ROOM].count, finisher.lacking_room);
    report_tallies(report, finisher.tallies);
}

/* The update that speaks for `element`, which is `update` itself if it comes first. A place in the
 * table holds an update's number plus one. elements[update] must be visible to other threads. */
template <class Word>
static __device__ __forceinline__ Word claim(Word *table, Word size, const volatile Word *elements,
                                             Word element, Word update) {
    for (Word place = (Word)hashed_place(element, size);;
         place = place + 1 < size ? place + 1 : 0) {
        Word owner = *(volatile Word *)&table[place];
        if (!owner && !(owner = atomicCAS(&table[place], (Word)0, update + 1)))
            return update;
        if (elements[owner - 1] == element)
            return owner - 1;
    }
}

/* Returns the word that was there. */
template <class Word>
static __device__ __forceinline__ Word fold_atomic(enum fold fold, Word *address, Word word) {
    switch (fold) {
    case FOLD_MAX:
        return atomicMax(address, word);
    case FOLD_OR:
        return atomicOr(address, word);
    case FOLD_XOR:
        return atomicXor(address, word);
    default:
        return atomicAdd(address, word);
    }
}

/* Returns the low half that results. */
static __device__ __forceinline__ unsigned add_by_halves(void *address, uint64_t amount) {
    unsigned *halves = (unsigned *)address;
    unsigned low = atomicAdd(&halves[0], (unsigned)amount) + (unsigned)amount;
    unsigned high = (unsigned)(amount >> 32) + (low < (unsigned)amount);
    if (high)
        atomicAdd(&halves[1], high);
    return low;
}

static __device__ __forceinline__ void fold_in_shared(enum fold fold, unsigned *address,
                                                      unsigned word) {
    fold_atomic(fold, address, word);
}

/* Shared memory has no 64-bit atomics but compare-and-swap, whose loop is slow under contention. */
static __device__ __forceinline__ void fold_in_shared(enum fold fold, wide *address, wide word) {
    if (fold == FOLD_MODULO) {
        add_by_halves(address, word);
    } else if (fold != FOLD_MAX) {
        fold_atomic(fold, (unsigned *)address, (unsigned)word);
        fold_atomic(fold, (unsigned *)address + 1, (unsigned)(word >> 32));
    } else {
        for (wide seen = *(volatile wide *)address; seen < word;) {
            wide found = atomicCAS(address, seen, word);
            seen = found == seen ? word : found;
        }
    }
}

template <bool in_shared, class Word>
static __device__ __forceinline__ void fold_word(enum fold fold, Word *address, Word word) {
    if (in_shared)
        fold_in_shared(fold, address, word);
    else
        fold_atomic(fold, address, word);
}

template <bool in_shared>
static __device__ __forceinline__ void add_to_word(const struct slots &slots, unsigned slot,
                                                   wide word) {
    if (slots.form.word_size == sizeof(wide))
        fold_word<in_shared>(slots.form.fold, (wide *)slots.words + slot, word);
    else
        fold_word<in_shared>(slots.form.fold, (unsigned *)slots.words + slot, (unsigned)word);
}

/* A block takes too few updates for a digit in its shared memory to wrap. */
template <bool in_shared>
static __device__ __forceinline__ void add_to_digit(const struct slots &slots, unsigned slot,
                                                    int digit, int64_t amount) {
    if constexpr (in_shared) {
        if (!add_by_halves((wide *)slots.words + (digit * (unsigned)slots.count + slot), amount))
            atomicOr(&slots_marks(&slots)[slot], MARK_PLUS_ZERO);
    } else {
        do {
            wide before = atomicAdd((wide *)slots.words + digit * slots.count + slot, (wide)amount);
            if (before + amount == 0)
                atomicOr(&slots_marks(&slots)[slot], MARK_PLUS_ZERO);
            amount = digit_carry(before, amount);
        } while (amount && ++digit < slots.form.window.digits);
    }
}

template <bool in_shared>
static __device__ __forceinline__ void add_to_digits(const struct slots &slots, unsigned slot,
                                                     struct pieces pieces) {
    if (pieces.mark)
        atomicOr(&slots_marks(&slots)[slot], pieces.mark);
#pragma unroll
    for (int i = 0; i < MOST_PIECES; i++, pieces_advance(&pieces))
        if (pieces_count(&pieces, slots.form.window))
            add_to_digit<in_shared>(slots, slot, pieces.digit, pieces_amount(&pieces));
}

/* A float add with the types and modes of the hardware's own. */
PORTABLE bool adds_as_hardware(const struct task *task) {
    return task->recipe.op == OP_ADD && !atomic_is_default(task) &&
           task->input.type == task->output.type && task->recipe.round == ROUND_NEAREST &&
           task->recipe.overflow == OVERFLOW_IEEE;
}

/* Whether new values can go to the target as they are found: nothing can fail by then. */
PORTABLE bool finishes_in_place(const struct task *task) {
    bool can_overflow = task->recipe.op == OP_ADD && task->recipe.overflow == OVERFLOW_ERROR;
    return !can_overflow && !task->journal && !task->remainders.words &&
           task->fetch.memory == MEMORY_NONE;
}

/* This and the next are for f32 and f16. */
static __device__ __forceinline__ float float_of(int type, unsigned bits) {
    return type == TYPE_F32 ? bits_as<float>(bits) : __half2float(__ushort_as_half(bits));
}

static __device__ __forceinline__ unsigned float_bits(int type, float value) {
    return value != value     ? (unsigned)type_nan_bits(type)
           : type == TYPE_F32 ? bits_as<unsigned>(value)
                              : __half_as_ushort(__float2half_rn(value));
}

/* fetch_step, with the usual float adds in hardware. f32 has so many more bits than f16 that to
 * round a sum through it changes nothing. */
static __device__ __forceinline__ uint64_t device_step(const struct task *task, uint64_t update,
                                                       uint64_t old, uint64_t value,
                                                       uint64_t expected) {
    int type = adds_as_hardware(task) ? task->output.type : TYPE_NONE;
    if (type == TYPE_F32 || type == TYPE_F16)
        return float_bits(type, float_of(type, old) + float_of(type, value));
    if (type != TYPE_F64)
        return fetch_step(task, update, old, value, expected);
    double sum = bits_as<double>(old) + bits_as<double>(value);
    return sum != sum ? type_nan_bits(TYPE_F64) : bits_as<uint64_t>(sum);
}

/* For one thread, once the body is visible. No write crosses the fences around the stamp. */
static __device__ __forceinline__ void journal_stamp(struct journal *journal, uint64_t stamp) {
    __threadfence();
    *(volatile uint64_t *)&journal->stamp = stamp;
    __threadfence();
}

/* For all of a block's threads. The stamp's first fence then covers what any of them wrote. */
static __device__ __forceinline__ void journal_stamp_for_block(const struct task *task) {
    __syncthreads();
    if (!threadIdx.x)
        journal_stamp(task->journal, task->stamp);
    __syncthreads();
}

static __device__ __forceinline__ void
journal_seal(const struct task *task, const struct changes *changes, const struct report *report) {
    *task->journal = journal_header(changes, report->tallies.left_out);
    journal_stamp(task->journal, task->stamp);
}
