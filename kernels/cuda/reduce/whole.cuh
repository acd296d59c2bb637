/* A reduction of a whole array, around whatever loop reads it. A block leaves what it gathered in
 * scratch memory and waits for nothing, and conclude.cuh works out the result. So these kernels
 * need to know little of a task, and one launch holds many. */
#pragma once

#include "kernels/cuda/reduce/tile.cuh"

struct whole_part {
    void *input, *aux, *scratch;
    uint64_t count;
    unsigned first_segment;
    uint16_t segment_spans, flags;
    uint8_t op, type, aux_type, rows;
};

enum { WHOLES_IN_A_BUNDLE = 32 }; /* larger arguments would slow every launch */
using whole_bundle = bundle<struct whole_part, WHOLES_IN_A_BUNDLE>;

typedef void whole_kernel(whole_bundle parts);
whole_kernel *whole_sum_kernel(void);
whole_kernel *whole_squares_kernel(void);
whole_kernel *whole_stats_kernel(void);
whole_kernel *whole_extreme_kernel(void);
whole_kernel *whole_pairs_kernel(const struct task *task);

/* A part in the terms that the loops share with tiles. Most are constants, and take no register. */
struct whole_view {
    struct task task;
    struct tiling tiling;
    struct seat seat;
};

static __device__ __forceinline__ struct whole_view whole_view_of(const struct whole_part &part,
                                                                  struct block_place place) {
    struct whole_view view = {};
    view.task.recipe.op = part.op;
    view.task.recipe.flags = part.flags;
    view.task.recipe.outer = view.task.recipe.inner = 1;
    view.task.recipe.length = part.count;
    view.task.input.address = part.input;
    view.task.aux.address = part.aux;
    view.task.input.type = part.type;
    view.task.aux.type = part.aux_type;
    view.tiling = {1, 1, part.segment_spans, UINT32_MAX, WARP, TILE_WARPS, 0, SUM_BINS};
    view.seat.segment = part.first_segment + place.block;
    view.seat.share = threadIdx.x / WARP;
    view.seat.phase = view.seat.column = threadIdx.x % WARP;
    view.seat.phase_step = 1;
    view.seat.taken = true;
    return view;
}

/* Each thread starts at another bank. */
static __device__ __forceinline__ int64_t sum_of_row(const int32_t *row) {
    enum { PACKS = WARP * sizeof *row / PACK_BYTES };
    int64_t sum = 0;
#pragma unroll
    for (unsigned k = 0; k < PACKS; k++)
#pragma unroll
        for (int32_t amount : pack_load<int32_t>(row, (threadIdx.x + k) % PACKS).at)
            sum += amount;
    return sum;
}

/* gather(view, a column of limbs and bins, census) adds a seat's part of the input. */
template <unsigned most_rows, class Gather>
static __device__ __forceinline__ void whole_totals(const whole_bundle &parts, Gather gather) {
    __shared__ alignas(PACK_BYTES) int32_t rows[most_rows][WARP];
    __shared__ struct census block_census;
    parts.run([&](const whole_part &part, struct block_place place) INLINED {
        for (unsigned k = threadIdx.x; k < part.rows * sizeof *rows / PACK_BYTES; k += TILE_THREADS)
            ((uint4 *)rows)[k] = {};
        if (!threadIdx.x)
            block_census = {};
        __syncthreads();

        struct whole_view view = whole_view_of(part, place);
        struct census census = {};
        gather(view, &rows[0][view.seat.column], &census);
        if (!__all_sync(FULL_WARP, census_has_only_sightings(census))) {
            merge_phases<struct census, census_merge>(&census, &view.tiling, view.seat);
            if (!view.seat.phase)
                census_merge_atomically(&block_census, census);
        }
        bool saw_finite = __syncthreads_or(census.sightings & SAW_FINITE);

        struct whole_sums *sums = (struct whole_sums *)part.scratch;
        if (threadIdx.x < part.rows)
            atomic_add_unless_zero((uint64_t *)&sums->rows[threadIdx.x],
                                   sum_of_row(rows[threadIdx.x]));
        if (threadIdx.x == TILE_THREADS - 1) {
            block_census.sightings |= saw_finite ? SAW_FINITE : 0;
            census_merge_atomically(&sums->census, block_census);
        }
    });
}

/* gather(view) returns the extreme of a seat's part of the input. */
template <class Gather>
static __device__ __forceinline__ void whole_extreme(const whole_bundle &parts, Gather gather) {
    parts.run([&](const whole_part &part, struct block_place place) INLINED {
        struct whole_view view = whole_view_of(part, place);
        struct extreme extreme = block_extreme(gather(view));
        if (!threadIdx.x)
            ((struct extreme *)part.scratch)[view.seat.segment] = extreme_entry(extreme);
    });
}
