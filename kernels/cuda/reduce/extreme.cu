/* The kernels for min, max, absmax, argmin and argmax. A thread ranks whole strips by their bounds,
 * keeps its best one, and looks inside that one alone. */
#include "kernels/cuda/reduce/strips.cuh"

/* A thread's best strip and its place wait in shared memory, as there are no registers to spare. */
template <int size>
static __device__ __forceinline__ void stash_strip(uint4 *stash, strip_words<size> strip,
                                                   struct strip_place place) {
    stash[STRIP_PACKS * TILE_THREADS] = bits_as<uint4>(place);
#pragma unroll
    for (int k = 0; k < STRIP_PACKS; k++)
        stash[k * TILE_THREADS] = bits_as<strip_packs>(strip).packs[k];
}

template <int size>
static __device__ __forceinline__ strip_words<size> stashed_strip(const uint4 *stash) {
    strip_packs strip;
#pragma unroll
    for (int k = 0; k < STRIP_PACKS; k++)
        strip.packs[k] = stash[k * TILE_THREADS];
    return bits_as<strip_words<size>>(strip);
}

template <int type>
static __device__ __forceinline__ struct extreme gather_extreme(const struct task *task,
                                                                const struct tiling *tiling,
                                                                struct seat seat, uint4 *stash) {
    constexpr int size = size_of_type<type>;
    int op = task->recipe.op;
    bool skip_nan = task->recipe.flags & FLAG_SKIP_NAN;
    struct extreme extreme = extreme_none();
    auto add_element = [&](uint64_t bits, uint64_t index) INLINED {
        extreme_add_value(&extreme, type, op, skip_nan, bits, index);
    };

    bool stashed = false;
    using rank_type = typename strip_words<size>::word_type;
    rank_type best_rank = 0;
    auto add_strip = [&](strip_words<size> words, struct strip_place place) INLINED {
        struct bounds bounds = strip_bounds(words, type_is_float(type));
        if (skip_nan && bounds_hold_nan(bounds, type)) {
            strip_words<size> rest = words;
            if (strip_replace_nans<type>(&rest, filler_for_extreme(type, op)) == rest.length)
                return true;
            bounds = strip_bounds(rest, true);
        }
        rank_type rank =
            bounds_hold_nan(bounds, type) ? RANK_OF_NAN : bounds_highest_rank(bounds, type, op);
        if (rank > best_rank || !stashed) {
            stash_strip(stash, words, place);
            stashed = true;
            best_rank = rank;
        }
        return true;
    };
    axis_walk<type, PAD_WITH_FIRST, true> walk(task, tiling, seat);
    walk.loose_elements(add_element);
    walk.strips(add_strip);

    if (!stashed)
        return extreme;
    auto best_place = bits_as<struct strip_place>(stash[STRIP_PACKS * TILE_THREADS]);
    if (op_seeks_index(op) || best_rank == (rank_type)RANK_OF_NAN)
        strip_for_each(stashed_strip<size>(stash), best_place, add_element);
    else
        extreme_merge(&extreme, {best_rank, best_place.first});
    return extreme;
}

static __device__ __forceinline__ struct extreme
gather_any_extreme(const struct task *task, const struct tiling *tiling, struct seat seat) {
    __shared__ uint4 stashes[(STRIP_PACKS + 1) * TILE_THREADS];
    struct extreme extreme = extreme_none();
    with_constant_type(task->input.type, [&](auto type) INLINED {
        extreme = gather_extreme<type>(task, tiling, seat, stashes + threadIdx.x);
    });
    return extreme;
}

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    extremes_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        const struct task *task = &part.task;
        tile_extreme(task, task->input.type, &part.tiling, &part.partials,
                     part.first_block + place.block, dynamic_shared(),
                     [&](struct seat seat)
                         INLINED { return gather_any_extreme(task, &part.tiling, seat); });
    });
}

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    whole_extremes_kernel(const __grid_constant__ whole_bundle parts) {
    whole_extreme(parts, [](const whole_view &view) INLINED {
        return gather_any_extreme(&view.task, &view.tiling, view.seat);
    });
}

reduce_kernel *extreme_kernel(void) { return extremes_kernel; }
whole_kernel *whole_extreme_kernel(void) { return whole_extremes_kernel; }
