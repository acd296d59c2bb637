/* The usual histogram: points on one axis, each adding the same integer to one of a few bins. A
 * slot counts its bin's points, so no update need be listed. */
#pragma once

#include "kernels/cuda/atomic/folders.cuh"

enum { MOST_COUNTED_BINS = 2048, POINTS_AT_ONCE = 8 };

/* For a resolved task. */
PORTABLE bool counts_points(const struct task *task) {
    return binning_rank(task) == 1 && row_width(&task->recipe) == 1 &&
           (task->index.type == TYPE_F32 || task->index.type == TYPE_F64) &&
           task->input.memory == MEMORY_SCALAR && adds_blindly(*task) && atomic_is_dense(task) &&
           task->output.count <= MOST_COUNTED_BINS;
}

/* Its slots have the form of FOLD_SUM. */
struct point_counter : folder_of<wide> {
    static const int finishes_at_once = 1;

    static __device__ unsigned target_size(const struct pass &pass) {
        return type_size(pass.task.output.type);
    }

    static __device__ struct finished finish(const struct pass &pass, const struct slots &slots,
                                             unsigned slot, uint64_t element, uint64_t old) {
        int type = pass.task.output.type;
        __int128 total = (int64_t)index_row(type, pass.task.input.bits);
        total = total * ((int64_t *)slots.words)[slot] + (int64_t)index_row(type, old);
        if (type == TYPE_I32 ? total == (int32_t)total : total == (int64_t)total)
            return {(uint64_t)total};
        return finish_integer(pass.task, total, element);
    }
};

/* Returns how many of this thread's points it has left out. */
template <class Point, int threads>
static __device__ __forceinline__ unsigned
count_points_of(const Point *points, unsigned count, const struct binning &binning, wide *counts) {
    struct binning axis; /* a copy whose rank the compiler knows, so that it stays in registers */
    axis.rank = 1;
    axis.flow = binning.flow;
    axis.rulers[0] = binning.rulers[0];
    unsigned left_out = 0;
    for (unsigned first = 0; first < count; first += POINTS_AT_ONCE * threads) {
        Point loaded[POINTS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < POINTS_AT_ONCE; i++)
            loaded[i] = __ldcs(points + min(first + i * threads + threadIdx.x, count - 1));
#pragma unroll
        for (int i = 0; i < POINTS_AT_ONCE; i++) {
            if (first + i * threads + threadIdx.x < count) {
                double point = loaded[i];
                uint64_t bin = binning_row(&axis, &point, TYPE_F64, 0);
                if (bin == NO_ELEMENT)
                    left_out++;
                else
                    atomicAdd((unsigned *)&counts[bin], 1U);
            }
            __syncwarp();
        }
    }
    return left_out;
}

/* A block counts a range of the points in `counts`, which has a word in shared memory for each bin.
 */
template <int threads>
static __device__ __forceinline__ void count_points(const struct pass &pass,
                                                    const struct binning &binning,
                                                    struct range range, wide *counts) {
    for (unsigned bin = threadIdx.x; bin < pass.width; bin += threads)
        counts[bin] = 0;
    __syncthreads();
    const struct span points = pass.listed;
    unsigned count = range.end - range.begin;
    unsigned left_out = points.type == TYPE_F32
                            ? count_points_of<float, threads>((float *)points.address + range.begin,
                                                              count, binning, counts)
                            : count_points_of<double, threads>(
                                  (double *)points.address + range.begin, count, binning, counts);
    tally_sum((wide *)&pass.report->tallies.left_out, left_out);
    __syncthreads();
}
