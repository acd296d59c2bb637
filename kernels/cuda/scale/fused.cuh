/* A small scale task, an element at a time, with its input and its scales in shared memory. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/scale/groups.cuh"
#include "kernels/cuda/tally.cuh"

static bool scale_fusable(const struct task *task) {
    return task->recipe.format == FORMAT_FP8 && span_bytes(&task->input) <= COPIED_BYTES &&
           span_bytes(&task->aux) <= COPIED_BYTES;
}

/* The task's input, and how it is tiled. Its sizes fit 32 bits, in which division is quicker. */
struct copied_table {
    const char *values;
    int type;
    unsigned count, length, tile_rows, tile_columns, tiles_across;

    __device__ __forceinline__ copied_table(const struct task *task, const char *values)
        : values(values), type(task->input.type), count((unsigned)task->input.count),
          length((unsigned)task->recipe.length),
          tile_rows((unsigned)at_most(task->recipe.tile_rows, count)),
          tile_columns((unsigned)at_most(task->recipe.tile_columns, count)),
          tiles_across((unsigned)scale_tiles_across(&task->recipe)) {}

    __device__ __forceinline__ float value_at(unsigned index) const {
        return element_as_f32(type, element_load(values, type_size(type), index));
    }

    __device__ __forceinline__ unsigned tile_at(unsigned index) const {
        return index / length / tile_rows * tiles_across + index % length / tile_columns;
    }
};

/* Returns whether the task may write. */
static __device__ __forceinline__ bool
find_scales(const struct task *task, const struct copied_table &table, float *scales) {
    unsigned *largest = (unsigned *)scales;
    unsigned tiles = (unsigned)task->aux.count;
    for (unsigned tile = threadIdx.x; tile < tiles; tile += FUSED_THREADS)
        largest[tile] = 0;
    __syncthreads();
    bool offends = false;
    for (unsigned i = threadIdx.x; i < table.count; i += FUSED_THREADS) {
        float value = table.value_at(i);
        atomicMax(&largest[table.tile_at(i)], f32_magnitude(value));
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

/* As scale_element, but an ordinary value is quantized in a fraction of its steps. */
static __device__ __forceinline__ struct scaled scale_quickly(const struct task *task,
                                                              const struct conversion &to_code,
                                                              float value, float scale,
                                                              unsigned index) {
    pack<uint8_t, 1> code;
    unsigned flushed = 0;
    if (task->recipe.op == OP_DEQUANTIZE || !scale_is_ordinary(scale) ||
        !quantizer<TYPE_F32, 1>::apply(to_code, to_code, {f32_to_bits(value)}, scale, 1 / scale,
                                       &code, &flushed))
        return scale_element(task, value, scale, index);
    return scaled_as(code.at[0], flushed ? EVENT_FLUSHED : EVENT_NONE, TYPE_E4M3FN);
}

static __device__ __noinline__ void scale_fused(const struct task *task, struct outcome *outcome,
                                                void *shared, const struct conversion *plans) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
    __builtin_assume(__isShared(task));
#endif
    struct recipe saturating = {};
    saturating.round = ROUND_NEAREST;
    saturating.overflow = OVERFLOW_SATURATE;
    const struct conversion to_code = plans[plan_index(TYPE_F32, TYPE_E4M3FN, &saturating)];
    char *inputs = place_like(shared, task->input.address);
    float *scales = (float *)place_like((char *)shared + COPY_ROOM, task->aux.address);
    block_copy(inputs, (const char *)task->input.address, (unsigned)span_bytes(&task->input));
    struct copied_table table(task, inputs);
    bool writes = true;
    if (task->recipe.op == OP_QUANTIZE)
        writes = find_scales(task, table, scales);
    else
        block_copy((char *)scales, (const char *)task->aux.address,
                   (unsigned)span_bytes(&task->aux));
    __syncthreads();

    struct tally tally = {};
    struct scaled offender = {};
    for (unsigned i = threadIdx.x; i < table.count; i += FUSED_THREADS) {
        struct scaled result =
            scale_quickly(task, to_code, table.value_at(i), scales[table.tile_at(i)], i);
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
