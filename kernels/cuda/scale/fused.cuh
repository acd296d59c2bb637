/* A small scale task, by the reference, with its input and its scales in shared memory. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/scale.h"

static bool scale_fusable(const struct task *task) {
    return task->recipe.format == FORMAT_FP8 && span_bytes(&task->input) <= COPIED_BYTES &&
           span_bytes(&task->aux) <= COPIED_BYTES;
}

static __device__ __noinline__ float copied_value(const struct task *task, const char *inputs,
                                                  unsigned index) {
    return element_as_f32(task->input.type,
                          element_load(inputs, type_size(task->input.type), index));
}

static __device__ __forceinline__ unsigned tile_of(const struct recipe *recipe, unsigned index) {
    return (unsigned)scale_tile_at(recipe, index / recipe->length, index % recipe->length);
}

/* Returns whether the task may write. */
static __device__ __forceinline__ bool find_scales(const struct task *task, const char *inputs,
                                                   float *scales) {
    unsigned *largest = (unsigned *)scales;
    unsigned tiles = (unsigned)task->aux.count;
    for (unsigned tile = threadIdx.x; tile < tiles; tile += FUSED_THREADS)
        largest[tile] = 0;
    __syncthreads();
    bool offends = false;
    for (unsigned i = threadIdx.x; i < task->input.count; i += FUSED_THREADS) {
        float value = copied_value(task, inputs, i);
        atomicMax(&largest[tile_of(&task->recipe, i)], f32_magnitude(value));
        offends |= !f32_is_finite(value);
    }
    bool writes = !__syncthreads_or(offends && task->checks_first);
    for (unsigned tile = threadIdx.x; tile < tiles; tile += FUSED_THREADS) {
        scales[tile] = scale_for(largest[tile]);
        if (writes)
            ((float *)task->aux.address)[tile] = scales[tile];
    }
    return writes;
}

static __device__ __noinline__ void scale_fused(const struct task *task, struct outcome *outcome,
                                                void *shared) {
    char *inputs = place_like(shared, task->input.address);
    float *scales = (float *)place_like((char *)shared + COPY_ROOM, task->aux.address);
    block_copy(inputs, (const char *)task->input.address, (unsigned)span_bytes(&task->input));
    bool writes = true;
    if (task->recipe.op == OP_QUANTIZE)
        writes = find_scales(task, inputs, scales);
    else
        block_copy((char *)scales, (const char *)task->aux.address,
                   (unsigned)span_bytes(&task->aux));
    __syncthreads();

    struct tally tally = {};
    struct scaled offender = {};
    for (unsigned i = threadIdx.x; i < task->input.count; i += FUSED_THREADS) {
        struct scaled result = scale_element(task, copied_value(task, inputs, i),
                                             scales[tile_of(&task->recipe, i)], i);
        if (writes)
            element_store(task->output.address, type_size(task->output.type), i, result.bits);
        offender = tally.offending ? offender : result;
        tally_note(&tally, result.event, i);
    }
    if (tally_report(tally, task->recipe.base, outcome)) {
        scale_fail(task, offender, outcome);
        outcome->wrote_nothing = !writes;
    }
}
