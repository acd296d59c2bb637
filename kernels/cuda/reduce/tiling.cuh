/* How a reduction's [outer, length, inner] is dealt out to threads.
 *
 * A tile is some neighbouring outputs, and a block takes one segment of a tile's axis. Threads of a
 * warp that work on one output are its phases, and warps that do are its shares. A span is what the
 * phases load at once: a strip each, interleaved so that the loads coalesce. Threads that differ
 * only in their share have the same column of limbs in shared memory. */
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/element/reduce/result.h"

enum {
    TILE_THREADS = 256,
    TILE_WARPS = TILE_THREADS / WARP,
    CACHE_LINE_BYTES = 128,
    STRIP_PACKS = 4,
    STRIP_BYTES = STRIP_PACKS * PACK_BYTES,
    RESIDENT_BLOCKS = 4, /* on a multiprocessor */
    PAIR_RESIDENT_BLOCKS = 3,
    PRODUCT_RESIDENT_BLOCKS = 2, /* quicker than more, with strips spilled from the registers */
    PAIR_STRIP_BITS = 3,
    LIKE_STRIP_BITS = 4,
    SUM_BINS = 72, /* in a column: see bins.cuh */
    SQUARE_BINS = 136,
    MOST_TOGETHER = 4, /* see outputs_together */
};

struct tiling {
    uint64_t outputs, tiles;
    uint64_t segment_spans;
    unsigned segments;
    unsigned phases, shares; /* shares is a power of two */
    unsigned strip_length;   /* in elements */
    unsigned bins;           /* after each column's limbs, or 0 */
};

PORTABLE unsigned tiling_columns(const struct tiling *tiling) {
    return TILE_THREADS / tiling->shares;
}

PORTABLE unsigned tile_outputs(const struct tiling *tiling) {
    return tiling_columns(tiling) / WARP * (WARP / tiling->phases);
}

PORTABLE unsigned column_limbs(const struct task *task) {
    if (op_seeks_extreme(task->recipe.op))
        return 0;
    bool with_squares = op_needs_squares(task->recipe.op);
    return totals_limbs(reduce_totals_at(task, with_squares, NULL, 0, false)).count;
}

PORTABLE bool type_has_bins(int type) { return type == TYPE_F32 || type == TYPE_BF16; }

/* The commonest sums of pairs have kernels that know their type. */
PORTABLE bool has_like_pairs(const struct task *task) {
    int op = task->recipe.op, type = task->input.type;
    return op_takes_pairs(op) && op != OP_MAXDIFF && task->aux.type == type &&
           task->aux.memory != MEMORY_NONE &&
           (type == TYPE_F32 || type == TYPE_BF16 || type == TYPE_F16);
}

/* Whether whole.cuh takes the task, in the place of tiles. */
PORTABLE bool is_whole(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    return recipe->outer == 1 && recipe->inner == 1 && !(recipe->flags & FLAG_FROM_STATES);
}

/* Whether short_axis.cu can write most of a short axis's results with the hardware's rounding. */
PORTABLE bool has_quick_way(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    int op = recipe->op, from = task->input.type, to = task->output.type;
    if (recipe->flags & FLAG_TO_STATE || op_needs_squares(op))
        return false;
    if (op_seeks_index(op))
        return to == TYPE_I64 && recipe->base <= INT64_MAX - recipe->length;
    if (op_seeks_extreme(op))
        return to == from && (op != OP_ABSMAX || type_is_float(from));
    if (to == TYPE_F64 || to == TYPE_F32)
        return recipe->round == ROUND_NEAREST && (op == OP_SUM || type_size(from) < 8);
    return op == OP_SUM && !type_is_float(from) && type_size(to) == 8;
}

/* The shortest axes have too few loads to keep in flight, so a thread reads several at once. */
PORTABLE unsigned outputs_together(const struct task *task) {
    return task->recipe.length <= 8 && has_quick_way(task) ? MOST_TOGETHER : 1;
}

PORTABLE unsigned strip_length_of(const struct task *task) {
    if (task->recipe.flags & FLAG_FROM_STATES)
        return 1;
    if (op_takes_pairs(task->recipe.op))
        return 1 << (has_like_pairs(task) ? LIKE_STRIP_BITS : PAIR_STRIP_BITS);
    return STRIP_BYTES / type_size(task->input.type);
}

/* There is room for bins only where all the warps share their columns. */
PORTABLE unsigned column_bins(const struct task *task, const struct tiling *tiling) {
    int op = task->recipe.op;
    if (tiling->strip_length == 1 || tiling_columns(tiling) > WARP || op_seeks_extreme(op) ||
        op_takes_pairs(op) || !type_has_bins(task->input.type))
        return 0;
    return SUM_BINS + (op_needs_squares(op) ? SQUARE_BINS : 0);
}

/* Shared memory holds the columns' limbs, and after them first their bins and then what the later
 * shares hand to the first. */
PORTABLE unsigned tile_shared_bytes(const struct tiling *tiling, unsigned limbs) {
    unsigned row = tiling_columns(tiling) * sizeof(int32_t);
    unsigned handover = (tiling->shares - 1) * tile_outputs(tiling) * sizeof(struct census);
    return limbs * row + (tiling->bins * row > handover ? tiling->bins * row : handover);
}

/* Gives each output about `threads` threads, or more where the tile would have idle ones or too
 * much shared memory, in one segment. */
PORTABLE struct tiling tiling_for(const struct task *task, uint64_t threads, unsigned strip_length,
                                  unsigned most_shared_bytes) {
    const struct recipe *recipe = &task->recipe;
    struct tiling tiling = {recipe->outer * recipe->inner, 0, 0, 1, 1, 1, strip_length};
    unsigned side_by_side = recipe->inner < WARP ? (unsigned)recipe->inner : (unsigned)WARP;
    while (tiling.phases < WARP &&
           (tiling.phases < threads || tiling.phases * tiling.outputs < WARP))
        tiling.phases *= 2;
    if (tiling.phases > WARP / side_by_side)
        tiling.phases = WARP / side_by_side;
    unsigned limbs = column_limbs(task);
    while (tiling.shares < TILE_WARPS && (tiling.shares * tiling.phases < threads ||
                                          tile_outputs(&tiling) / 2 >= tiling.outputs ||
                                          tile_shared_bytes(&tiling, limbs) > most_shared_bytes))
        tiling.shares *= 2;
    tiling.bins = column_bins(task, &tiling);
    tiling.tiles = divide_up(tiling.outputs, tile_outputs(&tiling));
    tiling.segment_spans = divide_up(recipe->length, tiling.phases * strip_length);
    return tiling;
}

/* A thread's place in its block's work. */
struct seat {
    uint64_t tile, output;
    unsigned segment, share, phase, column;
    unsigned slot;       /* of its output, in the tile */
    unsigned phase_step; /* in threads */
    bool taken;          /* if not, it has no output */
};

static __device__ __forceinline__ struct seat seat_of(const struct task *task,
                                                      const struct tiling *tiling, uint64_t block) {
    unsigned place = threadIdx.x % WARP;
    unsigned warp_outputs = WARP / tiling->phases;
    bool rows = task->recipe.inner == 1;
    unsigned in_warp = rows ? place / tiling->phases : place % warp_outputs;
    struct seat seat;
    seat.segment = tiling->segments > 1 ? (unsigned)(block / tiling->tiles) : 0;
    seat.tile = block - seat.segment * tiling->tiles;
    seat.share = threadIdx.x * tiling->shares / TILE_THREADS;
    seat.column = threadIdx.x & (tiling_columns(tiling) - 1);
    seat.phase = rows ? place % tiling->phases : place / warp_outputs;
    seat.phase_step = rows ? 1 : warp_outputs;
    seat.slot = seat.column / WARP * warp_outputs + in_warp;
    seat.output = seat.tile * tile_outputs(tiling) + seat.slot;
    seat.taken = seat.phase < tiling->phases && seat.output < tiling->outputs;
    return seat;
}

/* The one thread of an output that ends up with all that its block gathered. */
static __device__ __forceinline__ bool seat_leads(struct seat seat) {
    return seat.taken && !seat.share && !seat.phase;
}
