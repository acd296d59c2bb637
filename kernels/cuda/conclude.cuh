/* The last step of a medium or a large task: one block turns what its kernels left in scratch
 * memory into its outcome. */
#pragma once

#include "kernels/cuda/atomic/device.cuh"
#include "kernels/cuda/convert/edges.cuh"
#include "kernels/cuda/fill_fused.cuh"
#include "kernels/cuda/reduce/conclude.cuh"
#include "kernels/cuda/scale/offender.cuh"

/* All FUSED_THREADS threads call it, with a zeroed outcome in shared memory. It leaves the scratch
 * as zeros. */
static __device__ __noinline__ void conclude(const struct task *task, struct scratch scratch,
                                             struct outcome *outcome) {
    if (task->recipe.kind == KIND_REDUCE)
        return reduce_conclude(task, scratch, outcome);
    if (task->recipe.kind == KIND_CONVERT)
        convert_conclude(task, (struct tally_scratch *)scratch.address, outcome);
    else if (task->recipe.kind == KIND_FILL)
        fill_conclude(task, (const struct tally_slot *)scratch.address, outcome);
    else if (task->recipe.kind == KIND_ATOMIC)
        atomic_conclude_medium(task, (const struct report *)scratch.address, outcome);
    else
        scale_conclude(task, (const struct tally_scratch *)scratch.address, outcome);
    __syncthreads();
    for (unsigned k = threadIdx.x; k < scratch.bytes / sizeof(uint4); k += FUSED_THREADS)
        ((uint4 *)scratch.address)[k] = {};
}
