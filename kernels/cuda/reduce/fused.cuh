/* A small reduction in one block of a fused launch. A whole sum or mean, the commonest job, is
 * tried as a short sum straight from memory. All else goes element by element. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/reduce/elements.cuh"

enum {
    FUSED_REDUCE_OUTPUTS = 16 << 10,
    FUSED_REDUCE_SHORT_LENGTH = 32,
    FUSED_SUM_ELEMENTS = 32 << 10,
};

static_assert(FUSED_REDUCE_OUTPUTS / FUSED_THREADS * WARP < 1 << NOTE_BITS, "notes must not wrap");
static_assert((int)FUSED_THREADS == (int)TILE_THREADS, "a fused task is one tile after another");

struct reduce_workspace {
    uint4 copied[COPY_ROOM / PACK_BYTES];
    struct task task; /* with its input copied */
    struct tiling tiling;
    struct reduce_report report;
    struct short_sum warp_sums[FUSED_THREADS / WARP];
    uint64_t tile[(27 << 10) / sizeof(uint64_t)];
};

static_assert(sizeof(struct reduce_workspace) <= FUSED_SHARED_BYTES, "the workspace must fit");

PORTABLE bool is_whole_sum(const struct task *task) {
    return task->output.count == 1 && !op_seeks_extreme(task->recipe.op) &&
           reduce_can_be_short(&task->recipe);
}

/* Host memory is too far away to read an element at a time, so it must fit its copy. The tile has
 * room for the squares of one output. */
static bool reduce_fusable(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    bool small = span_bytes(&task->input) <= COPIED_BYTES ||
                 (task->input.memory == MEMORY_DEVICE && is_whole_sum(task) &&
                  task->input.count <= FUSED_SUM_ELEMENTS);
    bool has_room = !op_needs_squares(recipe->op) || recipe->outer * recipe->inner == 1;
    return small && has_room && task->aux.memory == MEMORY_NONE &&
           task->output.count <= FUSED_REDUCE_OUTPUTS;
}

/* This thread's part of a whole array. */
template <int type>
static __device__ __forceinline__ struct short_sum short_sum_of_packs(const struct span *input) {
    using element = word<size_of_type<type>>;
    const element *values = (const element *)input->address;
    struct split split = split_array(values, input->count, sizeof(element));
    struct short_sum sum = short_sum_empty();
    if (threadIdx.x < split.head + split.tail)
        short_sum_add_value(&sum, type,
                            values[split_loose_index(split, input->count, threadIdx.x)]);
    unsigned packs = (unsigned)split.packs;
    const uint4 *from = (const uint4 *)(values + split.head);
    uint4 next = {};
    if (threadIdx.x < packs)
        next = from[threadIdx.x];
#pragma unroll 1
    for (unsigned k = threadIdx.x; k < packs; k += FUSED_THREADS) {
        auto loaded = bits_as<pack<element>>(next);
        if (k + FUSED_THREADS < packs)
            next = from[k + FUSED_THREADS];
#pragma unroll
        for (element bits : loaded.at)
            short_sum_add_value(&sum, type, bits);
    }
    return sum;
}

/* Leaves the sum of the warp's first `threads` threads in the first. */
template <unsigned threads>
static __device__ __forceinline__ void merge_in_warp(struct short_sum *sum) {
#pragma unroll
    for (unsigned distance = threads / 2; distance; distance /= 2)
        short_sum_merge(sum, {__shfl_down_sync(FULL_WARP, sum->high, distance),
                              __shfl_down_sync(FULL_WARP, sum->low, distance), false});
    sum->lost = __any_sync(FULL_WARP, sum->lost);
}

/* Returns whether the result is written, and nothing befell it. */
static __device__ __forceinline__ bool try_short_sum(const struct task *task,
                                                     struct reduce_workspace *workspace) {
    constexpr unsigned warps = FUSED_THREADS / WARP;
    struct short_sum sum = short_sum_empty();
    with_constant_type(task->input.type,
                       [&](auto type) INLINED { sum = short_sum_of_packs<type>(&task->input); });
    merge_in_warp<WARP>(&sum);
    if (threadIdx.x % WARP == 0)
        workspace->warp_sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    bool done = false;
    if (threadIdx.x < WARP) {
        sum = workspace->warp_sums[threadIdx.x % warps];
        merge_in_warp<warps>(&sum);
        struct verdict verdict = {};
        done = !threadIdx.x && short_sum_finish(task, 0, sum, &verdict) && !verdict.incident;
    }
    return __syncthreads_or(done);
}

static __device__ __noinline__ void reduce_by_elements(const struct task *original,
                                                       struct outcome *outcome,
                                                       struct reduce_workspace *workspace) {
    const struct recipe *recipe = &original->recipe;
    uint64_t outputs = recipe->outer * recipe->inner;
    char *input = (char *)original->input.address;
    if (span_bytes(&original->input) <= COPIED_BYTES) {
        input = place_like(workspace->copied, input);
        block_copy(input, (const char *)original->input.address,
                   (unsigned)span_bytes(&original->input));
    }
    if (threadIdx.x == FUSED_THREADS - 1) {
        workspace->task = *original;
        workspace->task.input.address = input;
        workspace->report = {};
        workspace->tiling =
            tiling_for(original, FUSED_THREADS / (unsigned)outputs, 1, sizeof workspace->tile);
    }
    __syncthreads();

    const struct task *task = &workspace->task;
    struct partials partials = {&workspace->report};
    if (recipe->length <= FUSED_REDUCE_SHORT_LENGTH && reduce_can_be_short(recipe)) {
        reduce_short_axes(task, &partials, 0, outputs);
        __syncthreads();
    } else {
        for (unsigned tile = 0; tile < workspace->tiling.tiles; tile++) {
            tile_of_elements(task, recipe->flags & FLAG_FROM_STATES, &workspace->tiling, &partials,
                             tile, workspace->tile);
            __syncthreads();
        }
    }
    if (!threadIdx.x)
        report_to_outcome(&workspace->report, outcome);
}

static __device__ void reduce_fused(const struct task *task, struct outcome *outcome,
                                    void *shared) {
    struct reduce_workspace *workspace = (struct reduce_workspace *)shared;
    if (task->output.count && !(is_whole_sum(task) && try_short_sum(task, workspace)))
        reduce_by_elements(task, outcome, workspace);
}
