/* A block's part in a reduction, around whatever loop reads the input: merge what its threads
 * gathered, merge with the tile's other segments, and finish if it is the last of them. */
#pragma once

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/reduce/bins.cuh"
#include "kernels/cuda/reduce/partials.cuh"
#include "kernels/element/reduce/short.h"

/* Leaves in each output's first phase what all its phases in the warp have. */
template <class T, void merge(T *, T)>
static __device__ __forceinline__ void merge_phases(T *mine, const struct tiling *tiling,
                                                    struct seat seat) {
    for (unsigned distance = 1; distance < tiling->phases; distance *= 2) {
        T other = from_thread_above(*mine, distance * seat.phase_step);
        if (seat.phase + distance < tiling->phases)
            merge(mine, other);
    }
}

/* Leaves each output's whole in the seat that leads it. Includes a barrier. */
template <class T, void merge(T *, T)>
static __device__ __forceinline__ void merge_seats(T *mine, const struct tiling *tiling,
                                                   struct seat seat, void *shared) {
    merge_phases<T, merge>(mine, tiling, seat);
    T *handed = (T *)shared + seat.slot;
    if (seat.share && !seat.phase)
        handed[(seat.share - 1) * tile_outputs(tiling)] = *mine;
    __syncthreads();
    if (seat_leads(seat))
        for (unsigned share = 1; share < tiling->shares; share++)
            merge(mine, handed[(share - 1) * tile_outputs(tiling)]);
}

/* Whether this block is its tile's last, and so can see what the others put in the partials. */
static __device__ __forceinline__ bool arrive_last(const struct partials *partials,
                                                   const struct tiling *tiling, uint64_t tile) {
    __syncthreads();
    bool last = false;
    if (!threadIdx.x) {
        __threadfence();
        last = atomicInc(&partials->arrivals[tile], tiling->segments - 1) == tiling->segments - 1;
        if (last)
            __threadfence();
    }
    return __syncthreads_or(last);
}

static __device__ __forceinline__ void census_merge_atomically(struct census *into,
                                                               struct census part) {
    atomic_add_unless_zero(&into->count, part.count);
    atomic_add_unless_zero(&into->nans, part.nans);
    atomic_add_unless_zero(&into->infinities, part.infinities);
    atomic_add_unless_zero(&into->zeros, part.zeros);
    atomic_add_unless_zero(&into->count_guard, part.count_guard);
    atomic_raise(&into->min_rank, part.min_rank);
    atomic_raise(&into->max_rank, part.max_rank);
    atomicOr((unsigned long long *)&into->sightings, part.sightings);
}

/* Returns whether the block is the last, and then `column` and `census` hold the whole. */
static __device__ __forceinline__ bool merge_segment_totals(const struct partials *partials,
                                                            const struct tiling *tiling,
                                                            struct seat seat, struct limbs column,
                                                            struct census *census) {
    int64_t *whole = partials->limbs + seat.output * column.count;
    unsigned first = seat.taken ? seat.share * tiling->phases + seat.phase : column.count;
    unsigned step = tiling->shares * tiling->phases;
    for (unsigned k = first; k < column.count; k += step) {
        atomic_add_unless_zero((uint64_t *)&whole[k], (int64_t)*limb_at(column, k));
        *limb_at(column, k) = 0;
    }
    if (seat_leads(seat))
        census_merge_atomically(&partials->censuses[seat.output], *census);
    if (!arrive_last(partials, tiling, seat.tile))
        return false;
    if (seat_leads(seat))
        *census = take_afresh(&partials->censuses[seat.output]);
    for (unsigned k = first; k < column.count; k += 4 * step) {
        int64_t four[4]; /* so that the loads do not wait for each other */
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            four[j] = k + j * step < column.count ? take_afresh(&whole[k + j * step]) : 0;
#pragma unroll
        for (unsigned j = 0; j < 4; j++)
            limbs_add_at(column, k + j * step, four[j]);
    }
    __syncthreads();
    return true;
}

/* Most of a thread's census is zeros, and need not be merged. */
static __device__ __forceinline__ bool census_has_only_sightings(const struct census &census) {
    return !(census.count | census.nans | census.infinities | census.min_rank | census.max_rank);
}

static __device__ __forceinline__ void sightings_merge(uint32_t *into, uint32_t other) {
    *into |= other;
}

/* gather(seat, its totals, its census) adds a seat's part of the input. */
template <class Gather>
static __device__ __forceinline__ void
tile_totals(const struct task *task, int type, bool with_squares, const struct tiling *tiling,
            const struct partials *partials, uint64_t block, void *shared, Gather gather) {
    struct seat seat = seat_of(task, tiling, block);
    int32_t *columns = (int32_t *)shared;
    unsigned stride = tiling_columns(tiling);
    struct totals mine = reduce_totals_at(task, with_squares, columns + seat.column, stride, true);
    struct limbs my_column = totals_limbs(mine);
    for (unsigned k = threadIdx.x; k < (my_column.count + tiling->bins) * stride; k += TILE_THREADS)
        columns[k] = 0;
    __syncthreads();

    struct census census = {};
    if (seat.taken)
        gather(seat, mine, &census);
    bool only_sightings = __syncthreads_and(census_has_only_sightings(census));
    if (tiling->bins) {
        bins_drain(mine, type, seat.share, TILE_WARPS);
        __syncthreads();
    }
    void *handover = columns + my_column.count * stride;
    if (only_sightings) {
        uint32_t sightings = (uint32_t)census.sightings;
        merge_seats<uint32_t, sightings_merge>(&sightings, tiling, seat, handover);
        census.sightings = sightings;
    } else {
        merge_seats<struct census, census_merge>(&census, tiling, seat, handover);
    }
    if (!(task->recipe.flags & FLAG_FROM_STATES))
        census_count_values(&census, &task->recipe, seat.segment ? 0 : task->recipe.length);

    struct totals all = reduce_totals_at(
        task, with_squares, mine.sum.first - seat.phase * seat.phase_step, stride, true);
    if (seat.taken && seat.phase)
        for (unsigned first = 4 * seat.share; first < my_column.count; first += 4 * tiling->shares)
            if (first + 4 > my_column.count || !four_limbs_are_zero(my_column, first))
                for (unsigned k = first; k < min(first + 4, my_column.count); k++)
                    limbs_add_at(totals_limbs(all), k, *limb_at(my_column, k));
    __syncthreads();

    if (tiling->segments > 1 &&
        !merge_segment_totals(partials, tiling, seat, totals_limbs(all), &census))
        return;
    notes noted = 0;
    if (seat_leads(seat))
        notes_add(&noted, partials,
                  with_squares ? totals_finish(task, type, seat.output, all, census)
                               : totals_finish_quickly(task, type, seat.output, all, census),
                  seat.output);
    notes_submit(noted, partials);
}

/* gather(seat) returns the extreme of a seat's part of the input. */
template <class Gather>
static __device__ __forceinline__ void
tile_extreme(const struct task *task, int type, const struct tiling *tiling,
             const struct partials *partials, uint64_t block, void *shared, Gather gather) {
    struct seat seat = seat_of(task, tiling, block);
    struct extreme extreme = seat.taken ? gather(seat) : extreme_none();
    merge_seats<struct extreme, extreme_merge>(&extreme, tiling, seat, shared);
    if (tiling->segments > 1) {
        struct extreme *entries = partials->entries + seat.output * tiling->segments;
        if (seat_leads(seat))
            entries[seat.segment] = extreme;
        if (!arrive_last(partials, tiling, seat.tile))
            return;
        for (unsigned k = seat.share * tiling->phases + seat.phase;
             seat.taken && k < tiling->segments; k += tiling->shares * tiling->phases)
            extreme_merge(&extreme, take_afresh(&entries[k]));
        merge_seats<struct extreme, extreme_merge>(&extreme, tiling, seat, shared);
    }
    notes noted = 0;
    if (seat_leads(seat))
        notes_add(&noted, partials, extreme_finish(task, type, seat.output, extreme), seat.output);
    notes_submit(noted, partials);
}

/* What a kernel needs to know of one medium or large reduction. */
struct reduce_part {
    struct task task;
    struct tiling tiling;
    struct partials partials;
    uint64_t first_block;
};

enum { REDUCTIONS_IN_A_BUNDLE = (ARGUMENT_BYTES - 128) / sizeof(struct reduce_part) };
using reduce_bundle = bundle<struct reduce_part, REDUCTIONS_IN_A_BUNDLE>;

typedef void reduce_kernel(reduce_bundle parts);
reduce_kernel *sum_kernel(void);
reduce_kernel *squares_kernel(void);
reduce_kernel *stats_kernel(void);
reduce_kernel *extreme_kernel(void);
reduce_kernel *pairs_kernel(const struct task *task);
reduce_kernel *short_axis_kernel(const struct task *task);
