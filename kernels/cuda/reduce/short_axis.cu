/* The kernels for short axes, which give each output to one thread. */
#include "kernels/cuda/reduce/elements.cuh"
#include "kernels/element/reduce/short_spread.h"

/* Where a thread's outputs, which are TILE_THREADS apart, begin in the input. It divides once. */
struct output_walk {
    uint64_t inner, block_length, first, column;
    unsigned rows_step, column_step;

    __device__ __forceinline__ output_walk(const struct recipe *recipe, uint64_t output)
        : inner(recipe->inner), block_length(recipe->length * recipe->inner) {
        uint64_t row = inner == 1 ? output : output / inner;
        column = output - row * inner;
        first = row * block_length;
        rows_step = inner <= TILE_THREADS ? TILE_THREADS / (unsigned)inner : 0;
        column_step = TILE_THREADS - rows_step * (unsigned)inner;
    }

    __device__ __forceinline__ uint64_t next() {
        uint64_t at = first + column;
        column += column_step;
        bool wraps = column >= inner;
        column -= wraps ? inner : 0;
        first += (rows_step + wraps) * block_length;
        return at;
    }
};

/* Calls visit(which output, bits, index) along some axes, with many loads in flight. */
template <int type, int together, class Visit>
static __device__ __forceinline__ void walk_axes(const struct task *task,
                                                 const uint64_t (&firsts)[together], Visit visit) {
    using element = word<size_of_type<type>>;
    constexpr unsigned depth = (sizeof(element) == 8 ? 8 : 16) / together;
    const element *from[together];
#pragma unroll
    for (int j = 0; j < together; j++)
        from[j] = (const element *)task->input.address + firsts[j];
    unsigned length = (unsigned)task->recipe.length;
#pragma unroll 1
    for (unsigned index = 0; index < length; index += depth) {
        word<sizeof(element) == 8 ? 8 : 4> loaded[depth][together] = {};
#pragma unroll
        for (unsigned k = 0; k < depth; k++)
#pragma unroll
            for (int j = 0; j < together; from[j++] += task->recipe.inner)
                if (!k || index + k < length)
                    loaded[k][j] = *from[j];
#pragma unroll
        for (unsigned k = 0; k < depth; k++) {
            if (k && index + k >= length)
                break;
#pragma unroll
            for (int j = 0; j < together; j++)
                visit(j, loaded[k][j], index + k);
        }
    }
}

/* A quick way gathers some axes, and calls store(which output, write). write(output) returns false
 * where it cannot, and the output is then reduced afresh. */
struct quick_sums {
    /* Most f32 sum exactly in one f64, and do so if rounding up and rounding down agree. */
    template <int type, int together, class Store>
    static __device__ __forceinline__ void reduce(const struct task *task,
                                                  const uint64_t (&firsts)[together], Store store) {
        constexpr bool bracketed = type == TYPE_F32 || type == TYPE_BF16;
        struct short_sum sums[together];
#pragma unroll
        for (struct short_sum &sum : sums)
            sum = short_sum_empty();
        walk_axes<type>(task, firsts, [&](int j, uint64_t bits, unsigned) INLINED {
            if (bracketed) {
                sums[j].high = __dadd_ru(sums[j].high, value_as_double(type, bits));
                sums[j].low = __dadd_rd(sums[j].low, value_as_double(type, bits));
            } else {
                short_sum_add_value(&sums[j], type, bits);
            }
        });
#pragma unroll
        for (int j = 0; j < together; j++)
            store(j, [&](uint64_t output) INLINED {
                struct short_sum sum = sums[j];
                if (bracketed)
                    sum = {sum.high, 0, sum.high - sum.low != 0};
                return short_sum_settle(&sum) &&
                       (task->recipe.op != OP_MEAN || short_sum_divide(&sum, task)) &&
                       short_sum_store(task, output, sum);
            });
    }
};

struct quick_extremes {
    template <int type, int together, class Store>
    static __device__ __forceinline__ void reduce(const struct task *task,
                                                  const uint64_t (&firsts)[together], Store store) {
        int op = task->recipe.op;
        using rank_type = word<size_of_type<type> == 8 ? 8 : 4>;
        rank_type ranks[together] = {};
        unsigned indices[together] = {};
        walk_axes<type>(task, firsts, [&](int j, uint64_t bits, unsigned index) INLINED {
            rank_type rank = value_is_nan(type, bits) ? RANK_OF_NAN : value_rank(type, op, bits);
            indices[j] = rank > ranks[j] ? index : indices[j];
            ranks[j] = max(rank, ranks[j]);
        });
#pragma unroll
        for (int j = 0; j < together; j++)
            store(j, [&](uint64_t output) INLINED {
                uint64_t bits = value_of_rank(type, op, ranks[j]);
                bool nan = type_is_float(type) && ranks[j] == (rank_type)RANK_OF_NAN;
                if (nan || !(op_seeks_index(op) || value_is_finite(type, bits)))
                    return false;
                if (op_seeks_index(op))
                    ((uint64_t *)task->output.address)[output] = task->recipe.base + indices[j];
                else
                    element_store(task->output.address, size_of_type<type>, output, bits);
                return true;
            });
    }
};

/* A block's outputs. */
struct output_range {
    uint64_t first;
    unsigned count;
};

static __device__ __forceinline__ struct output_range range_of(const reduce_part &part,
                                                               struct block_place place) {
    uint64_t most = part.tiling.segment_spans * TILE_THREADS;
    uint64_t first = (part.first_block + place.block) * most;
    return {first, (unsigned)min(most, part.tiling.outputs - first)};
}

/* Returns a bit for each round in which the thread's output is still to do. */
template <class Way, int type, int together>
static __device__ __forceinline__ unsigned reduce_quickly(const struct task *task,
                                                          struct output_range range) {
    output_walk walk(&task->recipe, range.first + threadIdx.x);
    unsigned undone = 0;
#pragma unroll 1
    for (unsigned k = threadIdx.x; k < range.count; k += together * TILE_THREADS) {
        uint64_t firsts[together];
#pragma unroll
        for (int j = 0; j < together; j++) {
            uint64_t at = walk.next();
            firsts[j] = k + j * TILE_THREADS < range.count ? at : 0;
        }
        Way::template reduce<type>(task, firsts, [&](int j, auto write) INLINED {
            unsigned place = k + j * TILE_THREADS;
            if (place < range.count && !write(range.first + place))
                undone |= 1U << place / TILE_THREADS;
        });
    }
    return undone;
}

/* The general way comes last, since a call would put the quick loop's registers in memory. */
template <class Way, int together>
static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    quick_axes_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        struct output_range range = range_of(part, place);
        unsigned undone = 0;
        with_constant_type(part.task.input.type, [&](auto type) INLINED {
            undone = reduce_quickly<Way, type, together>(&part.task, range);
        });
        notes noted = 0;
        for (; undone; undone &= undone - 1) {
            uint64_t output = range.first + (__ffs(undone) - 1) * TILE_THREADS + threadIdx.x;
            notes_add(&noted, &part.partials, reduce_short_axis(&part.task, output), output);
        }
        notes_submit(noted, &part.partials);
    });
}

template <struct verdict reduce(const struct task *, uint64_t)>
static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    short_axes_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        struct output_range range = range_of(part, place);
        reduce_short_axes<reduce>(&part.task, &part.partials, range.first,
                                  range.first + range.count);
    });
}

reduce_kernel *short_axis_kernel(const struct task *task) {
    int op = task->recipe.op;
    if (!has_quick_way(task))
        return op_needs_squares(op) ? short_axes_kernel<reduce_short_spread>
                                    : short_axes_kernel<reduce_short_axis>;
    if (outputs_together(task) > 1)
        return op_seeks_extreme(op) ? quick_axes_kernel<quick_extremes, MOST_TOGETHER>
                                    : quick_axes_kernel<quick_sums, MOST_TOGETHER>;
    return op_seeks_extreme(op) ? quick_axes_kernel<quick_extremes, 1>
                                : quick_axes_kernel<quick_sums, 1>;
}
