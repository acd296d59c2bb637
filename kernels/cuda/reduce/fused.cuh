/* A small reduction in one block of a fused launch. What quick_whole.cuh does not take goes
 * element by element. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/reduce/elements.cuh"
#include "kernels/cuda/reduce/quick_whole.cuh"
#include "kernels/element/reduce/short_spread.h"

enum {
    FUSED_REDUCE_OUTPUTS = 16 << 10,
    FUSED_REDUCE_SHORT_LENGTH = 32,
    FUSED_SUM_ELEMENTS = 32 << 10,
    FUSED_SPREAD_LENGTH = 64,
    FUSED_PAIRS = 4 << 10,
};

static_assert(FUSED_REDUCE_OUTPUTS / FUSED_THREADS * WARP < 1 << NOTE_BITS, "notes must not wrap");
static_assert((int)FUSED_THREADS == (int)TILE_THREADS, "a fused task is one tile after another");

struct reduce_workspace {
    uint4 copied[COPY_ROOM / PACK_BYTES];
    struct task task; /* with its input copied */
    struct tiling tiling;
    struct reduce_report report;
    uint64_t tile[(27 << 10) / sizeof(uint64_t)];
};

static_assert(sizeof(struct reduce_workspace) <= FUSED_SHARED_BYTES, "the workspace must fit");

PORTABLE bool has_short_spreads(const struct task *task) {
    return task->output.count > 1 && task->recipe.length <= FUSED_SPREAD_LENGTH &&
           spread_can_be_short(task);
}

/* Host memory is too far away to read an element at a time, so it must fit its copy, and only the
 * input has one. The tile has room for the squares of one output. */
static bool reduce_fusable(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    if (task->aux.memory != MEMORY_NONE)
        return is_quick_whole(task) && task->aux.memory == MEMORY_DEVICE &&
               task->input.memory == MEMORY_DEVICE && task->input.count <= FUSED_PAIRS;
    bool small = span_bytes(&task->input) <= COPIED_BYTES ||
                 (task->input.memory == MEMORY_DEVICE && is_quick_whole(task) &&
                  !op_seeks_extreme(recipe->op) && task->input.count <= FUSED_SUM_ELEMENTS);
    bool has_room = !op_needs_squares(recipe->op) || recipe->outer * recipe->inner == 1 ||
                    has_short_spreads(task);
    return small && has_room && task->output.count <= FUSED_REDUCE_OUTPUTS;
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
    } else if (has_short_spreads(task)) {
        reduce_short_axes<reduce_short_spread>(task, &partials, 0, outputs);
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
    if (task->output.count && !(is_quick_whole(task) && quick_whole_run(task, shared)))
        reduce_by_elements(task, outcome, (struct reduce_workspace *)shared);
}
