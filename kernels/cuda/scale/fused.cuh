/* A small scale task, an element at a time, with its input and its scales in shared memory. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/scale/groups.cuh"
#include "kernels/cuda/tally.cuh"

/* The input and the scales then fit shared memory, and one block is about as quick as many. */
static bool scale_fusable(const struct task *task) {
    return task->recipe.format == FORMAT_FP8 && task->input.count <= COPIED_BYTES / sizeof(float);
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

/* These two do an ordinary value in a fraction of scale_element's steps, and return false for any
 * other. `from_f32` is the plan from f32 to the output. */
static __device__ __forceinline__ bool quantize_quickly(const struct conversion &from_f32,
                                                        float value, float scale,
                                                        struct scaled *result) {
    pack<uint8_t, 1> code;
    unsigned flushed = 0;
    bool done = quantizer<TYPE_F32, 1>::apply(from_f32, from_f32, {f32_to_bits(value)}, scale,
                                              1 / scale, &code, &flushed);
    *result = scaled_as(code.at[0], flushed ? EVENT_FLUSHED : EVENT_NONE, TYPE_E4M3FN);
    return done && scale_is_ordinary(scale);
}

static __device__ __forceinline__ bool dequantize_quickly(const struct conversion &from_f32,
                                                          float value, float scale,
                                                          struct scaled *result) {
    using logic = cells_of<uint32_t>;
    float product = value * scale;
    uint32_t bits = f32_to_bits(product);
    if (product_is_rare(value, product))
        return false;
    if (type_size(from_f32.to) >= sizeof product) {
        *result = scaled_as(from_f32.to == TYPE_F64 ? f64_to_bits(product) : bits, EVENT_NONE,
                            from_f32.to);
        return true;
    }
    auto encoded = from_f32.encoder == ENCODE_BF16
                       ? logic::cell_encode(&from_f32, ENCODE_BF16, bits, 0)
                       : logic::cell_encode(&from_f32, ENCODE_NEAREST, bits, 0);
    *result = scaled_as(encoded.bits, encoded.flushed ? EVENT_FLUSHED : EVENT_NONE, from_f32.to);
    return !encoded.exceptional && from_f32.encoder != ENCODE_ANY_FLOAT;
}

static __device__ __noinline__ void scale_fused(const struct task *task, struct outcome *outcome,
                                                void *shared, const struct conversion *plans) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
    __builtin_assume(__isShared(task));
#endif
    const bool widens = task->recipe.op == OP_DEQUANTIZE;
    struct recipe saturating = {};
    saturating.round = task->recipe.round;
    saturating.overflow = OVERFLOW_SATURATE;
    const struct conversion from_f32 = plans[plan_index(TYPE_F32, task->output.type, &saturating)];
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
        float value = table.value_at(i), scale = scales[table.tile_at(i)];
        struct scaled result;
        if (!(widens ? dequantize_quickly(from_f32, value, scale, &result)
                     : quantize_quickly(from_f32, value, scale, &result)))
            result = scale_element(task, value, scale, i);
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
