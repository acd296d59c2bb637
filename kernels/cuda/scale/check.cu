#include "kernels/cuda/scale/check.cuh"

#include "kernels/cuda/sweep.cuh"
#include "kernels/element/scale.h"

enum { DEPTH = 4 };

/* The packs are the aligned ones that cover the input. Device memory is padded to whole packs. */
struct check_launch {
    struct span input;
    const uint4 *packs;
    uint64_t first, end;
    struct tally_scratch *scratch;
    struct gate gate;
};

/* Adding 1 to an exponent of all ones carries into the sign. */
static __device__ __forceinline__ bool is_finite(int type, uint4 pack) {
    uint32_t repeat = type == TYPE_F32 ? 1 : 0x10001,
             signs = type == TYPE_F32 ? 1U << 31 : 0x80008000;
    uint32_t one = repeat << type_traits(type).fraction_bits, exponents = signs - one;
    uint32_t carried = 0;
    for (uint32_t word : {pack.x, pack.y, pack.z, pack.w})
        carried |= (word & exponents) + one;
    return !(carried & signs);
}

static __device__ __noinline__ struct tally offenders_in(struct span input, const uint4 *pack) {
    unsigned size = type_size(input.type);
    uint64_t first = ((const char *)pack - (const char *)input.address) / (int)size;
    struct tally tally = {};
    for (uint64_t i = first; i != first + PACK_BYTES / size; i++) /* wraps, before the input */
        if (i < input.count &&
            !f32_is_finite(element_as_f32(input.type, element_load(input.address, size, i))))
            tally_note(&tally, EVENT_OVERFLOW, i);
    return tally;
}

static __global__ void __launch_bounds__(SWEEP_THREADS)
    check_finite(const __grid_constant__ struct check_launch launch) {
    struct passage passage(launch.gate);
    if (!passage.is_open())
        return;
    uint64_t at = launch.first + (uint64_t)blockIdx.x * DEPTH * SWEEP_THREADS + threadIdx.x;
    uint4 packs[DEPTH];
#pragma unroll
    for (int k = 0; k < DEPTH; k++)
        packs[k] = launch.packs[min(at + k * SWEEP_THREADS, launch.end - 1)];
    struct tally tally = {};
#pragma unroll
    for (int k = 0; k < DEPTH; k++, at += SWEEP_THREADS)
        if (at < launch.end && !is_finite(launch.input.type, packs[k]))
            tally_add(&tally, offenders_in(launch.input, &launch.packs[at]));
    if (tally.offending)
        launch.scratch->veto = tally.first_inverted;
    tally_flush(tally, launch.scratch->slots);
}

void launch_check(struct run *run, struct tally_scratch *scratch, struct gate gate) {
    const struct span *input = &run->task->input;
    size_t before = (uintptr_t)input->address % PACK_BYTES;
    const uint4 *packs = (const uint4 *)((const char *)input->address - before);
    for_each_chunk(run, divide_up(before + span_bytes(input), PACK_BYTES), PACK_BYTES,
                   [&](uint64_t first, uint64_t count) {
                       run_launch(run, check_finite,
                                  (unsigned)divide_up(count, DEPTH * SWEEP_THREADS), SWEEP_THREADS,
                                  0, {*input, packs, first, first + count, scratch, gate});
                   });
}
