/* What one block does for a medium or large reduction once its kernel has ended. */
#pragma once

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/reduce/tiling.cuh"

/* All TILE_THREADS threads call it. It leaves the scratch memory as zeros. */
static __device__ __forceinline__ void
reduce_conclude(const struct task *task, struct scratch scratch, struct outcome *outcome) {
    if (!threadIdx.x)
        report_to_outcome((const struct reduce_report *)scratch.address, outcome);
    __syncthreads();
    for (unsigned k = threadIdx.x; k < scratch.bytes / sizeof(uint4); k += TILE_THREADS)
        ((uint4 *)scratch.address)[k] = {};
}
