/* The last step of a medium or a large scale task, which finds why its first offender failed. */
#pragma once

#include "kernels/cuda/tally.cuh"
#include "kernels/element/blocks.h"

static __device__ __forceinline__ uint64_t element_of(const struct span &span, uint64_t index) {
    return element_load(span.address, type_size(span.type), index);
}

static __device__ __noinline__ struct scaled offender_at(const struct task *task, uint64_t index) {
    const struct recipe *recipe = &task->recipe;
    uint64_t input = element_of(task->input, operand_elements(recipe, ROLE_INPUT, index));
    uint64_t row = index / recipe->length;
    if (recipe->format != FORMAT_FP8)
        return block_offender(task, input, (uint32_t)element_of(task->aux, row), index);
    uint64_t scale = element_of(task->aux, scale_tile_at(recipe, row, index % recipe->length));
    return scale_element(task, element_as_f32(task->input.type, input),
                         f32_from_bits((uint32_t)scale), index);
}

static __device__ __forceinline__ void scale_conclude(const struct task *task,
                                                      const struct tally_scratch *scratch,
                                                      struct outcome *outcome) {
    if (!tally_conclude(scratch->slots, task->recipe.base, outcome))
        return;
    scale_fail(task, offender_at(task, outcome->offenders.first_index - task->recipe.base),
               outcome);
    outcome->wrote_nothing = scratch->veto;
}
