/* The first pass of a scale task that checks first. A task that finds its own scales fails only for
 * a value that is not finite, so this pass counts those, and any one keeps the others from running.
 */
#pragma once

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/tally.cuh"

/* The first step of the other passes. */
static __device__ __forceinline__ bool may_scale(const struct passage &passage,
                                                 const struct task &task,
                                                 const struct tally_scratch *scratch) {
    return passage.is_open() && !(task.checks_first && scratch->veto);
}

void launch_check(struct run *run, struct tally_scratch *scratch, struct gate gate);
