/* Moves a fused task's arrays between their memory and shared memory, in whole packs and with many
 * loads in flight, since each one may be a trip across PCIe. */
#pragma once

#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/pack.cuh"

enum { COPIED_BYTES = 16 << 10, COPY_ROOM = COPIED_BYTES + PACK_BYTES };

/* The place in an aligned room of shared memory that is aligned as `array` is. */
static __device__ __forceinline__ char *place_like(void *room, const void *array) {
    return (char *)room + (uintptr_t)array % PACK_BYTES;
}

/* The two addresses are aligned alike. All of the block's threads call it. */
static __device__ __noinline__ void block_copy(char *to, const char *from, unsigned bytes) {
    enum { DEPTH = 4 };
    struct split split = split_array(to, bytes, 1);
    unsigned loose = (unsigned)split_loose_index(split, bytes, threadIdx.x);
    bool has_loose = threadIdx.x < split.head + split.tail;
    char loose_byte = has_loose ? from[loose] : 0;
    for (unsigned first = threadIdx.x; first < split.packs; first += DEPTH * FUSED_THREADS) {
        uint4 packs[DEPTH] = {};
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (first + k * FUSED_THREADS < split.packs)
                packs[k] = ((const uint4 *)(from + split.head))[first + k * FUSED_THREADS];
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (first + k * FUSED_THREADS < split.packs)
                ((uint4 *)(to + split.head))[first + k * FUSED_THREADS] = packs[k];
    }
    if (has_loose)
        to[loose] = loose_byte;
}
