/* What one block of the fused or the standing kernel does for a task of any kind. */
#pragma once

#include "kernels/cuda/atomic/fused.cuh"
#include "kernels/cuda/conclude.cuh"
#include "kernels/cuda/convert/fused.cuh"
#include "kernels/cuda/fill_fused.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/reduce/fused.cuh"
#include "kernels/cuda/scale/fused.cuh"

static __device__ __forceinline__ void run_small(const struct task *task, struct outcome *outcome,
                                                 const struct conversion *plans) {
    __shared__ uint4 shared[FUSED_SHARED_BYTES / sizeof(uint4)];
    switch (task->recipe.kind) {
    case KIND_REDUCE:
        return reduce_fused(task, outcome, shared);
    case KIND_CONVERT:
        return convert_fused(task, outcome, shared, plans);
    case KIND_FILL:
        return fill_fused(task, outcome, shared);
    case KIND_ATOMIC:
        return atomic_fused(task, outcome, shared);
    default:
        return scale_fused(task, outcome, shared, plans);
    }
}

static inline bool is_small(const struct task *task) {
    switch (task->recipe.kind) {
    case KIND_REDUCE:
        return reduce_fusable(task);
    case KIND_CONVERT:
        return convert_fusable(task);
    case KIND_FILL:
        return fill_fusable(task);
    case KIND_ATOMIC:
        return atomic_fusable(task);
    default:
        return scale_fusable(task);
    }
}

/* Runs a small task or concludes a medium one, and delivers its output. All threads call it. */
static __device__ __forceinline__ void finish_task(const struct task *task,
                                                   const struct scratch *scratch,
                                                   struct outcome *outcome,
                                                   const struct conversion *plans) {
    if (task->size == TASK_MEDIUM)
        conclude(task, *scratch, outcome);
    else
        run_small(task, outcome, plans);
    __syncthreads();
    if (!task->destination || outcome->status)
        return;
    block_copy((char *)task->destination, (const char *)task->output.address,
               (unsigned)span_bytes(&task->output));
    __syncthreads();
}

/* The first threads call it. */
static __device__ __forceinline__ void clear_outcome(struct outcome *outcome) {
    if (threadIdx.x < sizeof *outcome / sizeof(uint64_t))
        ((uint64_t *)outcome)[threadIdx.x] = 0;
}

/* Most are all zeros, and need not cross the bus. */
static __device__ __forceinline__ bool outcome_tells(struct outcome *outcome) {
    const struct tallies *tallies = &outcome->tallies;
    outcome_settle(outcome);
    return outcome->status | tallies->clamped | tallies->flushed | tallies->left_out;
}
