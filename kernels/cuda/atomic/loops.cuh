/* The loops over a pass's updates and over its slots, for any of the folders. */
#pragma once

#include "kernels/cuda/atomic/pass.cuh"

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
