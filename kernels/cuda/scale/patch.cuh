/* How a large scale task is cut up. A patch is part or all of one tile, so it has one scale, and is
 * as much as a team of threads can hold in registers. A team is a block or part of a warp. */
#pragma once

#include "kernels/cuda/sweep.cuh"
#include "kernels/element/scale.h"

/* Divides numbers below 2^63 by a multiplication. */
struct divisor {
    uint64_t value, inverse;
};

static inline struct divisor divisor_of(uint64_t value) { return {value, UINT64_MAX / value}; }

/* Returns the remainder, and leaves the quotient. */
static __device__ __forceinline__ uint64_t divide_out(uint64_t *number, struct divisor divisor) {
    if (divisor.value == 1)
        return 0;
    uint64_t quotient = __umul64hi(*number, divisor.inverse);
    uint64_t rest = *number - quotient * divisor.value;
    *number = quotient + (rest >= divisor.value);
    return rest >= divisor.value ? rest - divisor.value : rest;
}

/* Columns count groups of elements. A team goes along a patch of one row; in a taller one, its
 * members stand 2^column_bits to a row, and go down. */
struct patching {
    uint64_t rows, columns, tile_rows, tile_columns;
    unsigned team, patch_rows, patch_columns, column_bits;
    struct divisor patches_across, patches_down; /* in a tile */
    struct divisor tiles_across;
};

enum { LARGEST_TEAM = 1024 };

static inline unsigned bits_to_count(uint64_t count) {
    return count > 1 ? 64 - leading_zeros(count - 1) : 0;
}

static inline uint64_t round_up(uint64_t count, uint64_t unit) {
    return divide_up(count, unit) * unit;
}

/* A thread holds `held` groups of `width` elements, and a team has at most `largest_team`. */
static inline struct patching patching_of(const struct recipe *recipe, unsigned width,
                                          unsigned held, unsigned largest_team) {
    struct patching cut = {recipe->outer, recipe->length / width,
                           std::min(recipe->tile_rows, recipe->outer),
                           std::min(recipe->tile_columns, recipe->length) / width};
    unsigned capacity = largest_team * held;
    uint64_t even_share = divide_up(cut.tile_columns, divide_up(cut.tile_columns, capacity));
    cut.patch_columns = (unsigned)std::min(round_up(even_share, WARP * held), cut.tile_columns);
    cut.column_bits = bits_to_count(cut.patch_columns);
    cut.patch_rows = cut.patch_columns > largest_team
                         ? 1
                         : (unsigned)std::min<uint64_t>(cut.tile_rows, capacity >> cut.column_bits);
    /* In a short row, neighbours still cover its sectors together, and hold less each. */
    uint64_t threads = cut.patch_rows > 1
                           ? divide_up(cut.patch_rows, held) << cut.column_bits
                           : std::max<uint64_t>(divide_up(cut.patch_columns, held),
                                                std::min(cut.patch_columns, 16 / width));
    cut.team = threads > WARP ? (unsigned)round_up(threads, WARP) : 1 << bits_to_count(threads);
    cut.patches_across = divisor_of(divide_up(cut.tile_columns, cut.patch_columns));
    cut.patches_down = divisor_of(divide_up(cut.tile_rows, cut.patch_rows));
    cut.tiles_across = divisor_of(scale_tiles_across(recipe));
    return cut;
}

static inline uint64_t patches_in_tile(const struct patching *cut) {
    return cut->patches_across.value * cut->patches_down.value;
}

struct patch {
    uint64_t tile, first_group;
    unsigned rows, columns; /* 0 for a patch past the matrix's ragged edge */
    bool leads_tile;
};

/* How much of `size` from `start` lies before both ends. */
static __device__ __forceinline__ unsigned clipped(uint64_t start, unsigned size, uint64_t end,
                                                   uint64_t other_end) {
    end = other_end < end ? other_end : end;
    return start >= end ? 0 : end - start < size ? (unsigned)(end - start) : size;
}

static __device__ __forceinline__ struct patch patch_at(const struct patching &cut,
                                                        uint64_t number) {
    uint64_t across = divide_out(&number, cut.patches_across);
    uint64_t down = divide_out(&number, cut.patches_down);
    uint64_t tile = number;
    uint64_t left = divide_out(&number, cut.tiles_across) * cut.tile_columns;
    uint64_t top = number * cut.tile_rows;
    uint64_t row = top + down * cut.patch_rows;
    uint64_t column = left + across * cut.patch_columns;
    return {tile, row * cut.columns + column,
            clipped(row, cut.patch_rows, top + cut.tile_rows, cut.rows),
            clipped(column, cut.patch_columns, left + cut.tile_columns, cut.columns),
            !across && !down};
}

/* A member's groups of a patch: the k-th is first + k * step, if k * pace is below `room`. */
struct share {
    uint64_t first, step;
    int pace, room;
};

static __device__ __forceinline__ struct share
share_of(const struct patching &cut, const struct patch &patch, unsigned member) {
    if (cut.patch_rows == 1)
        return {patch.first_group + member, cut.team, (int)cut.team,
                patch.rows ? (int)(patch.columns - member) : 0};
    unsigned row = member >> cut.column_bits;
    unsigned column = member - (row << cut.column_bits);
    unsigned pace = cut.team >> cut.column_bits;
    return {patch.first_group + row * cut.columns + column, pace * cut.columns, (int)pace,
            column < patch.columns ? (int)(patch.rows - row) : 0};
}

/* The largest value in a team. All of the block's threads call it. */
static __device__ __forceinline__ unsigned team_max(unsigned team, unsigned value) {
    __shared__ unsigned by_warp[LARGEST_TEAM / WARP];
    for (unsigned distance = min(team, (unsigned)WARP) / 2; distance; distance /= 2)
        value = max(value, __shfl_xor_sync(FULL_WARP, value, distance));
    if (team <= WARP)
        return value;
    __syncthreads(); /* the last call's values have been read */
    if (threadIdx.x % WARP == 0)
        by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = threadIdx.x % WARP < team / WARP ? by_warp[threadIdx.x % WARP] : 0;
    for (unsigned distance = WARP / 2; distance; distance /= 2)
        value = max(value, __shfl_xor_sync(FULL_WARP, value, distance));
    return value;
}
