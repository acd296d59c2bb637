/* What one block does for a medium or large reduction once its kernel has ended. */
#pragma once

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/reduce/bins.cuh"
#include "kernels/cuda/reduce/partials.cuh"
#include "kernels/element/reduce/short.h"

/* The first thread gets the verdict. */
static __device__ __forceinline__ struct verdict conclude_totals(const struct task *task,
                                                                 struct whole_sums *sums) {
    __shared__ int32_t limbs[MOST_TOTALS_LIMBS];
    int64_t row = sums->rows[threadIdx.x];
    struct census census = sums->census;
    if (threadIdx.x < MOST_TOTALS_LIMBS)
        limbs[threadIdx.x] = 0;
    struct totals totals =
        reduce_totals_at(task, op_needs_squares(task->recipe.op), limbs, 1, true);
    __syncthreads();

    unsigned count = totals_limbs(totals).count;
    if (threadIdx.x < count)
        limbs_add_at(totals_limbs(totals), threadIdx.x, row);
    else if (row)
        totals_add_bin(totals, task->input.type, threadIdx.x - count, row);
    __syncthreads();
    sums->rows[threadIdx.x] = 0;
    if (threadIdx.x == TILE_THREADS - 1)
        sums->census = {};
    if (threadIdx.x)
        return verdict_of(INCIDENT_NONE, 0);
    census_count_values(&census, &task->recipe, task->recipe.length);
    return totals_finish_quickly(task, reduce_value_type(task), 0, totals, census);
}

static __device__ __forceinline__ struct verdict conclude_extreme(const struct task *task,
                                                                  struct scratch scratch) {
    struct extreme *entries = (struct extreme *)scratch.address;
    struct extreme extreme = extreme_none();
    for (unsigned k = threadIdx.x; k < scratch.bytes / sizeof *entries; k += TILE_THREADS)
        extreme_merge(&extreme, extreme_entry(take_afresh(&entries[k])));
    extreme = block_extreme(extreme);
    return threadIdx.x ? verdict_of(INCIDENT_NONE, 0)
                       : extreme_finish(task, reduce_value_type(task), 0, extreme);
}

/* All TILE_THREADS threads call it. It leaves the scratch memory as zeros. */
static __device__ __forceinline__ void
reduce_conclude(const struct task *task, struct scratch scratch, struct outcome *outcome) {
    __shared__ struct reduce_report report;
    if (is_whole(task)) {
        struct verdict verdict = op_seeks_extreme(task->recipe.op)
                                     ? conclude_extreme(task, scratch)
                                     : conclude_totals(task, (struct whole_sums *)scratch.address);
        if (!verdict.incident)
            return;
        report = report_of(verdict);
    } else if (!threadIdx.x) {
        report = take_afresh((struct reduce_report *)scratch.address);
    }
    if (!threadIdx.x)
        report_to_outcome(&report, outcome);
}
