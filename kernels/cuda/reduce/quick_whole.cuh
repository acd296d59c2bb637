/* The usual small reductions of a whole array, straight from memory and with no limbs. If anything
 * is unusual they give up, and the task goes the general way. */
#pragma once

#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/reduce/partials.cuh"
#include "kernels/element/reduce/short.h"

/* Whether its terms are products that an f64 holds. A root is only estimated. */
PORTABLE bool has_short_products(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    int from = task->input.type, to = task->output.type;
    bool rounds = recipe->round == ROUND_NEAREST && (to == TYPE_F64 || to == TYPE_F32);
    bool squares =
        recipe->op == OP_NORM && (from == TYPE_F32 || from == TYPE_BF16 || from == TYPE_F16);
    return (squares || has_like_pairs(task)) && rounds && !(recipe->flags & FLAG_TO_STATE);
}

PORTABLE bool is_quick_whole(const struct task *task) {
    return is_whole(task) && (reduce_can_be_short(&task->recipe) || has_short_products(task));
}

/* Calls visit(bits, index) for this thread's part of an array. */
template <int type, class Visit>
static __device__ __forceinline__ void walk_packs(const struct span *input, Visit visit) {
    using element = word<size_of_type<type>>;
    const element *values = (const element *)input->address;
    struct split split = split_array(values, input->count, sizeof(element));
    if (threadIdx.x < split.head + split.tail) {
        unsigned index = (unsigned)split_loose_index(split, input->count, threadIdx.x);
        visit(values[index], index);
    }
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
        for (unsigned i = 0; i < loaded.width; i++)
            visit(loaded.at[i], (unsigned)split.head + k * loaded.width + i);
    }
}

template <int type>
static __device__ __forceinline__ struct short_sum sum_of_squares(const struct span *input) {
    struct short_sum sum = {};
    walk_packs<type>(input, [&](uint64_t bits, unsigned) INLINED {
        double value = value_as_double(type, bits);
        sum.low += add_with_error(&sum.high, value_is_finite(type, bits) ? value * value : NAN);
    });
    return sum;
}

/* A squared difference is -2ab + aa + bb. */
template <int type>
static __device__ __forceinline__ struct short_sum sum_of_pairs(const struct task *task) {
    using element = word<size_of_type<type>>;
    const element *first = (const element *)task->input.address;
    const element *second = (const element *)task->aux.address;
    bool dot = task->recipe.op == OP_DOT;
    struct short_sum sum = {};
#pragma unroll 4
    for (unsigned k = threadIdx.x; k < (unsigned)task->input.count; k += FUSED_THREADS) {
        element a_bits = first[k], b_bits = second[k];
        double a = value_as_double(type, a_bits), b = value_as_double(type, b_bits);
        sum.lost |= !value_is_finite(type, a_bits) || !value_is_finite(type, b_bits);
        short_sum_add(&sum, dot ? a * b : -2 * a * b);
        if (!dot) {
            short_sum_add(&sum, a * a);
            short_sum_add(&sum, b * b);
        }
    }
    return sum;
}

/* This thread's part. */
static __device__ __forceinline__ struct short_sum sum_of_terms(const struct task *task) {
    struct short_sum sum = short_sum_empty();
    with_constant_type(task->input.type, [&](auto constant) INLINED {
        constexpr int type = constant;
        if constexpr (type == TYPE_F32 || type == TYPE_BF16 || type == TYPE_F16) {
            if (op_needs_squares(task->recipe.op)) {
                sum = task->recipe.op == OP_NORM ? sum_of_squares<type>(&task->input)
                                                 : sum_of_pairs<type>(task);
                return;
            }
        }
        walk_packs<type>(&task->input, [&](uint64_t bits, unsigned)
                                           INLINED { short_sum_add_value(&sum, type, bits); });
    });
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

static __device__ __forceinline__ bool finish_sum(const struct task *task, struct short_sum sum) {
    struct verdict verdict = {};
    if (!op_takes_root(task->recipe.op))
        return short_sum_finish(task, 0, sum, &verdict) && !verdict.incident;
    /* No square cancels another, so a norm's lost sum still has more bits than its root needs. */
    sum.lost &= task->recipe.op != OP_NORM;
    if (!short_sum_settle(&sum))
        return false;
    return result_write_nearest(
        task, 0, sum.high ? estimate_nearest(estimate_root({sum.high, sum.low})) : 0);
}

static __device__ __forceinline__ bool quick_sum(const struct task *task, void *shared) {
    constexpr unsigned warps = FUSED_THREADS / WARP;
    struct short_sum *warp_sums = (struct short_sum *)shared;
    struct short_sum sum = sum_of_terms(task);
    merge_in_warp<WARP>(&sum);
    if (threadIdx.x % WARP == 0)
        warp_sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    if (threadIdx.x >= WARP)
        return false;
    sum = warp_sums[threadIdx.x % warps];
    merge_in_warp<warps>(&sum);
    return !threadIdx.x && finish_sum(task, sum);
}

static __device__ __noinline__ bool quick_extreme(const struct task *task) {
    int op = task->recipe.op;
    bool skip_nan = task->recipe.flags & FLAG_SKIP_NAN;
    struct extreme extreme = extreme_none();
    with_constant_type(task->input.type, [&](auto constant) INLINED {
        constexpr int type = constant;
        walk_packs<type>(&task->input, [&](uint64_t bits, unsigned index) INLINED {
            extreme_add_value(&extreme, type, op, skip_nan, bits, index);
        });
    });
    extreme = block_extreme(extreme);
    return !threadIdx.x && !extreme_finish(task, task->input.type, 0, extreme).incident;
}

/* All threads call it. Returns whether the result is written, and nothing befell it. */
static __device__ __forceinline__ bool quick_whole_run(const struct task *task, void *shared) {
    return __syncthreads_or(op_seeks_extreme(task->recipe.op) ? quick_extreme(task)
                                                              : quick_sum(task, shared));
}
