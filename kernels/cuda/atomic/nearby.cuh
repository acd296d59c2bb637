/* Atomics are quick in shared memory, and only fair in the L2 cache. So a block keeps the first
 * slots in its dynamic shared memory, with a small cache for any others that are hot. */
#pragma once

#include "kernels/cuda/atomic/loops.cuh"

enum { MOST_CACHE_LINE_BITS = 9 };

/* A block's shared memory: `resident` slots, then cache lines, then a tag for each of those. */
struct layout {
    unsigned resident, cache_line_bits, bytes;
};

/* Resident slots pay only if a fair share of the updates go to them, several to each. */
PORTABLE struct layout plan_layout(const struct pass &pass, unsigned budget,
                                   uint64_t updates_per_block) {
    unsigned line_bytes = slot_bytes(pass.form), bits = MOST_CACHE_LINE_BITS;
    while (line_bytes << bits > budget / 2)
        bits--;
    unsigned cache_bytes = (line_bytes + sizeof(unsigned)) << bits;
    unsigned room = (budget - cache_bytes) / line_bytes;
    bool pays = pass.changes.count <= at_most(8 * room, updates_per_block);
    unsigned resident = pays ? at_most(pass.width, room) : 0;
    return {resident, bits, resident * line_bytes + cache_bytes};
}

/* A tag is a slot plus one. The first slot to want a line keeps it, and a hot one comes early. */
template <int threads> struct nearby : layout {
    struct slots lines;
    unsigned *tags;

    __device__ nearby(struct layout plan, struct slot_form form, unsigned empty) : layout(plan) {
        unsigned *memory = (unsigned *)dynamic_shared();
        lines = {memory, resident + (1U << cache_line_bits), form};
        unsigned words = (unsigned)lines.count * slot_bytes(form) / sizeof *memory;
        tags = memory + words;
        for (unsigned at = threadIdx.x; at < words + (1U << cache_line_bits); at += threads)
            memory[at] = at < words ? empty : 0;
    }

    __device__ unsigned line_of(unsigned slot) const {
        if (slot < resident)
            return slot;
        unsigned line = slot * 0x9e3779b1U >> (32 - cache_line_bits);
        unsigned tag = *(volatile unsigned *)&tags[line];
        if (!tag)
            tag = atomicCAS(&tags[line], 0U, slot + 1);
        return !tag || tag == slot + 1 ? resident + line : NO_SLOT;
    }

    __device__ unsigned slot_of(unsigned line) const {
        return line < resident ? line : tags[line - resident] - 1;
    }
};

/* Folds the tiles that fold_tiles gives a block into `slots`, which are in global memory. */
template <class Folder, class Index, int threads>
static __device__ __forceinline__ void
fold_nearby(const struct pass &pass, const struct slots slots, struct layout layout,
            struct range updates, unsigned first, unsigned step) {
    const nearby<threads> near(layout, pass.form, Folder::empty);
    __syncthreads();
    fold_tiles<Folder, Index, threads>(pass, updates, first, step, [&](unsigned slot, auto term) {
        unsigned line = near.line_of(slot);
        if (line != NO_SLOT)
            Folder::template add<true>(near.lines, line, term);
        else
            Folder::template add<false>(slots, slot, term);
    });
    __syncthreads();

    /* Blocks start at different lines, so that they do not queue for the same words. */
    unsigned lines = (unsigned)near.lines.count;
    unsigned start = blockIdx.x * threads % lines;
    EACH_TOGETHER (at, threadIdx.x, lines, threads) {
        unsigned line = at + start < lines ? at + start : at + start - lines;
        Folder::merge(slots, near.slot_of(line), near.lines, line);
    }
}
