/* A small fill. One that fails writes nothing. */
#pragma once

#include "kernels/cuda/fill.cuh"
#include "kernels/cuda/fused.cuh"

static inline bool fill_fusable(const struct task *task) {
    return fill_count(task) <= 16 << 10 ||
           (span_bytes(&task->output) <= 128 << 10 && task->recipe.round != ROUND_STOCHASTIC);
}

static __device__ __noinline__ void fill_fused(const struct task *task, struct outcome *outcome,
                                               void *) {
    struct filling filling = fill_plan(task);
    unsigned count = (unsigned)fill_count(task);
    if (!filling.varies) {
        if (threadIdx.x == 0)
            fill_settle(task, filling.toward.event, outcome);
        if (filling.toward.event != EVENT_OVERFLOW)
            fill_constant(constant_fill_of(task, filling.toward.bits, 0, count), threadIdx.x,
                          FUSED_THREADS);
        return;
    }
    struct tally tally = fill_varying(task, &filling, false, 0, count, threadIdx.x, FUSED_THREADS);
    if (!__syncthreads_or(tally.offending))
        fill_varying(task, &filling, true, 0, count, threadIdx.x, FUSED_THREADS);
    if (tally_report(tally, task->recipe.base, outcome))
        fill_fail(task, outcome);
}

static __device__ __noinline__ void
fill_conclude(const struct task *task, const struct tally_slot *slots, struct outcome *outcome) {
    struct filling filling = fill_plan(task);
    if (filling.varies && tally_conclude(slots, task->recipe.base, outcome))
        fill_fail(task, outcome);
    else if (!filling.varies && threadIdx.x == 0)
        fill_settle(task, filling.toward.event, outcome);
}
