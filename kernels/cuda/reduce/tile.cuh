/* A block's part in a reduction, around whatever loop reads the input: merge what its threads
 * gathered, merge with the tile's other segments, and finish if it is the last of them. */
#pragma once

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/reduce/partials.cuh"
#include "kernels/cuda/reduce/tiling.cuh"

/* Reads what other blocks of this launch wrote, which this multiprocessor's cache may predate. */
template <class T> static __device__ __forceinline__ T read_afresh(const T *address) {
    T value;
    for (unsigned k = 0; k < sizeof(T) / sizeof(uint64_t); k++) {
        uint64_t word = ((const volatile uint64_t *)address)[k];
        memcpy((char *)&value + k * sizeof word, &word, sizeof word);
    }
    return value;
}

template <class T> static __device__ __forceinline__ T from_lane_above(T value, unsigned lanes) {
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words)
        word = __shfl_down_sync(FULL_WARP, word, lanes);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Leaves each output's whole in the seat that leads it. Includes a barrier. */
template <class T, void merge(T *, T)>
static __device__ __forceinline__ void merge_seats(T *mine, const struct tiling *tiling,
                                                   struct seat seat, void *shared) {
    for (unsigned distance = 1; distance < tiling->phases; distance *= 2) {
        T other = from_lane_above(*mine, distance * seat.phase_step);
        if (seat.phase + distance < tiling->phases)
            merge(mine, other);
    }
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
    __threadfence();
    __syncthreads();
    bool last = !threadIdx.x && atomicAdd(&partials->arrivals[tile], 1) == tiling->segments - 1;
    if (!__syncthreads_or(last))
        return false;
    __threadfence();
    return true;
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
    for (unsigned k = first; k < column.count; k += step)
        limbs_add_at(column, k, read_afresh(&whole[k]));
    if (seat_leads(seat))
        *census = read_afresh(&partials->censuses[seat.output]);
    __syncthreads();
    return true;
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
    if (tiling->bins)
        __syncthreads();
    merge_seats<struct census, census_merge>(&census, tiling, seat,
                                             columns + my_column.count * stride);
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
        notes_add(&noted, partials, totals_finish(task, type, seat.output, all, census),
                  seat.output);
    notes_submit(noted, partials);
}

/* A rank and an index are too wide for one atomic, so each segment leaves an entry that never
 * changes, and only the number of the best is swapped. */
static __device__ __forceinline__ void enter_extreme(unsigned *leader, struct extreme *entries,
                                                     unsigned segment, struct extreme extreme) {
    entries[segment] = extreme;
    for (unsigned rival = *(volatile unsigned *)leader;;) {
        __threadfence();
        if (rival && !extreme_beats(extreme, read_afresh(&entries[rival - 1])))
            return;
        unsigned found = atomicCAS(leader, rival, segment + 1);
        if (found == rival)
            return;
        rival = found;
    }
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
        unsigned *leader = partials->leaders + seat.output;
        if (seat_leads(seat))
            enter_extreme(leader, entries, seat.segment, extreme);
        if (!arrive_last(partials, tiling, seat.tile))
            return;
        if (seat_leads(seat))
            extreme = read_afresh(&entries[*(volatile unsigned *)leader - 1]);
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
reduce_kernel *axis_stats_kernel(void);
reduce_kernel *extreme_kernel(void);
reduce_kernel *pairs_kernel(const struct task *task);
