/* The block formats. A thread takes a slice of 16 elements, and the threads of a block's slices
 * agree on its scale by shuffles. Validation leaves one block to a row. */
#include "kernels/cuda/scale/blocks.cuh"

#include "kernels/cuda/convert/cells.cuh"
#include "kernels/element/blocks.h"

struct blocks_launch {
    struct task task;
    struct conversion wide; /* the input to f32, or f32 to the output */
    uint64_t first, end;    /* blocks to quantize, or slices to dequantize */
    uint64_t slices_in_block;
    unsigned team; /* threads to a block; a power of two */
    struct tally_scratch *scratch;
    struct gate gate;
};

/* A slice's bytes, in packs where they are aligned for it, and else in units of their type. */
template <class Unit, int count> struct stored_slice {
    static constexpr int pack_bytes = sizeof(Unit) * count < PACK_BYTES ? 8 : PACK_BYTES;
    static constexpr int packs = sizeof(Unit) * count / pack_bytes;
    struct whole {
        word<pack_bytes> part[packs];
    };
    Unit unit[count];

    static __device__ __forceinline__ stored_slice load(const void *array, uint64_t slice) {
        const Unit *units = (const Unit *)array + slice * count;
        if ((uintptr_t)array % pack_bytes == 0) {
            whole loaded;
#pragma unroll
            for (int k = 0; k < packs; k++)
                loaded.part[k] = ((const word<pack_bytes> *)units)[k];
            return bits_as<stored_slice>(loaded);
        }
        stored_slice loose;
#pragma unroll
        for (int i = 0; i < count; i++)
            loose.unit[i] = units[i];
        return loose;
    }

    __device__ __forceinline__ void store(void *array, uint64_t slice) const {
        Unit *units = (Unit *)array + slice * count;
        if ((uintptr_t)array % pack_bytes == 0) {
            whole parts = bits_as<whole>(*this);
#pragma unroll
            for (int k = 0; k < packs; k++)
                ((word<pack_bytes> *)units)[k] = parts.part[k];
            return;
        }
#pragma unroll
        for (int i = 0; i < count; i++)
            units[i] = unit[i];
    }
};

template <int each> using stored_codes = stored_slice<uint8_t, SLICE / each>;

static __device__ __forceinline__ void load_values(const blocks_launch &launch, uint64_t slice,
                                                   float (&values)[SLICE]) {
    const struct span *input = &launch.task.input;
    if (input->type == TYPE_F32) {
        auto loaded = stored_slice<float, SLICE>::load(input->address, slice);
        FOR_EACH_IN_SLICE (i)
            values[i] = loaded.unit[i];
        return;
    }
    auto loaded = stored_slice<uint16_t, SLICE>::load(input->address, slice);
    if (input->type == TYPE_BF16) {
        FOR_EACH_IN_SLICE (i)
            values[i] = f32_from_bits((uint32_t)loaded.unit[i] << 16);
    } else {
        FOR_EACH_IN_SLICE (i)
            values[i] = f16_value(&launch.wide, loaded.unit[i]);
    }
}

/* All of a warp's threads call it. */
template <bool adds>
static __device__ __forceinline__ uint32_t shared_by(unsigned team, uint32_t own) {
    for (unsigned distance = 1; distance < team; distance *= 2) {
        uint32_t other = __shfl_xor_sync(FULL_WARP, own, distance);
        own = adds ? own + other : max(own, other);
    }
    return own;
}

template <int format>
static __device__ __forceinline__ uint32_t search(struct block_rule rule, unsigned team,
                                                  const float (&values)[SLICE], uint32_t largest,
                                                  uint32_t first) {
    float first_value = scale_value(format, rule, first);
    uint32_t best = first, word = first, least = UINT32_MAX;
#pragma unroll 1
    for (unsigned number = 0; number <= other_scale_count(format); number++) {
        uint32_t error = shared_by<true>(
            team, slice_error(format, values, 1, scale_value(format, rule, word), first_value));
        best = error < least ? word : best;
        least = min(least, error);
        word = other_scale(format, rule, largest, first, number);
    }
    return best;
}

template <int format>
static __device__ __forceinline__ void store_codes(const struct task *task, uint64_t slice,
                                                   const float (&values)[SLICE], float scale,
                                                   uint32_t largest, struct tally *tally) {
    uint32_t words[SLICE_WORDS] = {};
    slice_encode(format, values, 1, scale, words);
    if (codes_in_byte(format) == 2)
        bits_as<stored_codes<2>>(uint2{words[0], words[1]}).store(task->output.address, slice);
    else
        bits_as<stored_codes<1>>(uint4{words[0], words[1], words[2], words[3]})
            .store(task->output.address, slice);
    if (largest >= F32_INFINITY) {
        unsigned which = 0;
        FOR_EACH_IN_SLICE (i)
            which |= (unsigned)!f32_is_finite(values[i]) << i;
        tally_out_of_range(tally, true, which, slice * SLICE);
    }
}

/* A thread holds its first slice. Only 8-bit integers have blocks with more, which it reads twice.
 */
template <int format>
static __global__ void __launch_bounds__(SWEEP_THREADS)
    quantize_blocks(const __grid_constant__ struct blocks_launch launch) {
    struct passage passage(launch.gate);
    if (!may_scale(passage, launch.task, launch.scratch))
        return;
    const struct task *task = &launch.task;
    const unsigned fixed = format_traits(format).block / SLICE;
    const unsigned team = fixed ? fixed : launch.team, member = threadIdx.x % team;
    const uint64_t slices = fixed ? fixed : launch.slices_in_block;
    const uint64_t more = other_scale_count(format) ? 0 : slices;
    struct block_rule rule = block_rule_of(task);
    struct tally tally = {};
    for (uint64_t start = launch.first + blockIdx.x * (SWEEP_THREADS / team); start < launch.end;
         start += gridDim.x * (SWEEP_THREADS / team)) {
        uint64_t block = start + threadIdx.x / team;
        bool works = block < launch.end && member < slices; /* the idle take part in shuffles */
        float values[SLICE] = {}, others[SLICE];
        if (works)
            load_values(launch, block * slices + member, values);
        uint32_t largest = slice_largest(values, 1);
        for (uint64_t k = member + team; works && k < more; k += team) {
            load_values(launch, block * slices + k, others);
            largest = max(largest, slice_largest(others, 1));
        }
        largest = shared_by<false>(team, largest);
        uint32_t word = first_scale(format, rule, largest);
        if (other_scale_count(format) && rule.searches)
            word = search<format>(rule, team, values, largest, word);
        if (!works)
            continue;
        if (member == 0)
            element_store(task->aux.address, fixed ? 1 : type_size(rule.scale_type), block,
                          stored_scale(format, rule, word));
        float scale = scale_value(format, rule, word);
        for (uint64_t k = member;;) {
            store_codes<format>(task, block * slices + k, values, scale, largest, &tally);
            if ((k += team) >= more)
                break;
            load_values(launch, block * slices + k, values);
        }
    }
    tally_flush(tally, launch.scratch->slots);
}

static __device__ __noinline__ struct tally dequantize_by_reference(const struct task *task,
                                                                    float scale, uint64_t slice) {
    struct tally tally = {};
    for (uint64_t i = slice * SLICE; i < (slice + 1) * SLICE; i++) {
        float value = code_value_at(task->recipe.format, (const uint8_t *)task->input.address, i);
        struct scaled result = scale_element(task, value, scale, i);
        element_store(task->output.address, type_size(task->output.type), i, result.bits);
        tally_note(&tally, result.event, i);
    }
    return tally;
}

/* Returns false, having stored nothing, where the reference is needed. */
template <class Unit, enum encoder encoder>
static __device__ __forceinline__ bool store_values(const blocks_launch &launch, uint64_t slice,
                                                    const float (&products)[SLICE],
                                                    struct tally *tally) {
    stored_slice<Unit, SLICE> results;
    unsigned flushed = 0;
    bool exceptional = false;
    FOR_EACH_IN_SLICE (i) {
        auto encoded =
            cells_of<uint32_t>::cell_encode(&launch.wide, encoder, f32_to_bits(products[i]), 0);
        results.unit[i] = (Unit)encoded.bits;
        flushed += encoded.flushed;
        exceptional |= encoded.exceptional;
    }
    if (exceptional)
        return false;
    results.store(launch.task.output.address, slice);
    tally->flushed += flushed;
    return true;
}

template <int each>
static __device__ __forceinline__ void load_codes(int format, const struct task *task,
                                                  uint64_t slice, float (&values)[SLICE]) {
    auto codes = stored_codes<each>::load(task->input.address, slice);
    FOR_EACH_IN_SLICE (i)
        values[i] = code_value_at(format, codes.unit, i);
}

template <int format>
static __global__ void __launch_bounds__(SWEEP_THREADS)
    dequantize_blocks(const __grid_constant__ struct blocks_launch launch) {
    struct passage passage(launch.gate);
    if (!may_scale(passage, launch.task, launch.scratch))
        return;
    const struct task *task = &launch.task;
    const unsigned fixed = format_traits(format).block / SLICE;
    struct block_rule rule = block_rule_of(task);
    struct tally tally = {};
    for (uint64_t slice = launch.first + blockIdx.x * SWEEP_THREADS + threadIdx.x;
         slice < launch.end; slice += gridDim.x * SWEEP_THREADS) {
        float values[SLICE];
        if (codes_in_byte(format) == 2)
            load_codes<2>(format, task, slice, values);
        else
            load_codes<1>(format, task, slice, values);
        uint64_t stored = element_load(task->aux.address, fixed ? 1 : type_size(rule.scale_type),
                                       slice / (fixed ? fixed : launch.slices_in_block));
        float scale = scale_value(format, rule, scale_word_of(format, rule, (uint32_t)stored));
        bool done = task->output.type != TYPE_F64 && task->recipe.round == ROUND_NEAREST;
        FOR_EACH_IN_SLICE (i) {
            float product = values[i] * scale;
            done &= !product_is_rare(values[i], product);
            values[i] = product;
        }
        if (done && task->output.type == TYPE_F32)
            done = store_values<uint32_t, ENCODE_SAME>(launch, slice, values, &tally);
        else if (done && task->output.type == TYPE_BF16)
            done = store_values<uint16_t, ENCODE_BF16>(launch, slice, values, &tally);
        else if (done)
            done = store_values<uint16_t, ENCODE_NEAREST>(launch, slice, values, &tally);
        if (!done)
            tally_add(&tally, dequantize_by_reference(task, scale, slice));
    }
    tally_flush(tally, launch.scratch->slots);
}

using blocks_kernel = void (*)(struct blocks_launch);

static blocks_kernel kernel_for(const struct recipe *recipe) {
    switch (recipe->format) {
#define CHOOSE(id, ...)                                                                            \
    case FORMAT_##id:                                                                              \
        return recipe->op == OP_DEQUANTIZE ? dequantize_blocks<FORMAT_##id>                        \
                                           : quantize_blocks<FORMAT_##id>;
        BLOCK_FORMATS(CHOOSE)
    }
    return NULL;
}

void launch_blocks(struct run *run, struct tally_scratch *scratch, struct gate gate) {
    const struct task *task = run->task;
    bool widens = task->recipe.op == OP_DEQUANTIZE;
    struct blocks_launch launch = {*task, widens ? scale_last_step(task) : scale_first_step(task)};
    launch.slices_in_block = task->recipe.length / SLICE;
    for (launch.team = 1;
         !widens && launch.team < std::min<uint64_t>(launch.slices_in_block, WARP);)
        launch.team *= 2;
    launch.scratch = scratch;
    launch.gate = gate;
    uint64_t slices_in_item = widens ? 1 : launch.slices_in_block;
    for_each_chunk(
        run, task->aux.count * launch.slices_in_block / slices_in_item,
        slices_in_item * SLICE * BLOCK_ELEMENT_COST, [&](uint64_t first, uint64_t count) {
            launch.first = first;
            launch.end = first + count;
            unsigned blocks = sweep_blocks(task, divide_up(count, SWEEP_THREADS / launch.team), 1);
            run_launch(run, kernel_for(&task->recipe), blocks, SWEEP_THREADS, 0, launch);
        });
}
