/* Reads a reduction's input one element at a time, be it a value, a pair or a state. The code is
 * small, which suits fused tasks, and states could not be read in strips anyway. */
#pragma once

#include "kernels/cuda/reduce/tile.cuh"
#include "kernels/element/reduce/pairs.h"

/* Calls merge(state), which returns whether it was sound, for a seat's part of the states. */
template <class Merge>
static __device__ __forceinline__ void
walk_states(const struct task *task, const struct tiling *tiling, const struct partials *partials,
            struct seat seat, Merge merge) {
    const struct recipe *recipe = &task->recipe;
    uint64_t first = reduce_first_element(recipe, seat.output);
    uint64_t segment_length = tiling->segment_spans * tiling->phases;
    uint64_t begin = seat.segment * segment_length;
    uint64_t end = min(begin + segment_length, recipe->length);
    for (uint64_t index = begin + seat.share * tiling->phases + seat.phase; index < end;
         index += tiling->shares * tiling->phases) {
        uint64_t at = first + index * recipe->inner;
        if (!merge(state_cursor_at(&task->input, recipe->op, at))) {
            atomic_add_unless_zero(&partials->report->counts[INCIDENT_BAD_STATE], 1);
            report_claim(partials->report, verdict_of(INCIDENT_BAD_STATE, 0), at);
        }
    }
}

/* Calls visit(index in the input, index on the axis), for a seat's part of a fused task. */
template <class Visit>
static __device__ __forceinline__ void
walk_axis(const struct task *task, const struct tiling *tiling, struct seat seat, Visit visit) {
    unsigned first = (unsigned)reduce_first_element(&task->recipe, seat.output);
    unsigned length = (unsigned)task->recipe.length;
    unsigned inner = (unsigned)task->recipe.inner;
    unsigned step = tiling->shares * tiling->phases;
#pragma unroll 1
    for (unsigned index = seat.share * tiling->phases + seat.phase; index < length; index += step)
        visit(first + index * inner, index);
}

/* Likewise, but calls visit(constant type, bits, index on the axis). */
template <class Visit>
static __device__ __forceinline__ void
walk_values(const struct task *task, const struct tiling *tiling, struct seat seat, Visit visit) {
    with_constant_type(task->input.type, [&](auto type) INLINED {
        auto values = (const word<size_of_type<type>> *)task->input.address;
        walk_axis(task, tiling, seat,
                  [&](unsigned at, unsigned index) INLINED { visit(type, values[at], index); });
    });
}

/* For a tiling whose strips are single elements. `states` is whether the task has
 * FLAG_FROM_STATES; a constant leaves out the other code. */
static __device__ __forceinline__ void tile_of_elements(const struct task *task, bool states,
                                                        const struct tiling *tiling,
                                                        const struct partials *partials,
                                                        uint64_t block, void *shared) {
    int op = task->recipe.op;
    int type = reduce_value_type(task);
    bool skip_nan = task->recipe.flags & FLAG_SKIP_NAN;
    auto gather_extreme = [&](struct seat seat) INLINED {
        struct extreme extreme = extreme_none();
        if (states)
            walk_states(task, tiling, partials, seat, [&](struct state_cursor state) INLINED {
                return state_merge_extreme(state, op, type, &extreme);
            });
        else
            walk_values(task, tiling, seat, [&](int known, uint64_t bits, uint64_t index) INLINED {
                extreme_add_value(&extreme, known, op, skip_nan, bits, index);
            });
        return extreme;
    };
    auto gather_totals = [&](struct seat seat, struct totals totals,
                             struct census *census) INLINED {
        if (states)
            walk_states(task, tiling, partials, seat, [&](struct state_cursor state) INLINED {
                return state_merge_totals(state, op, type, totals, census);
            });
        else if (op_takes_pairs(op))
            walk_axis(task, tiling, seat, [&](unsigned at, unsigned) INLINED {
                totals_add_pair(totals, census, task, at);
            });
        else
            walk_values(task, tiling, seat, [&](int known, uint64_t bits, uint64_t) INLINED {
                totals_add_value(totals, census, known, bits);
            });
    };
    if (op_seeks_extreme(op))
        tile_extreme(task, type, tiling, partials, block, shared, gather_extreme);
    else
        tile_totals(task, type, op_needs_squares(op), tiling, partials, block, shared,
                    gather_totals);
}

/* The block takes outputs [first, end) of a short axis, a thread to each. */
template <struct verdict reduce(const struct task *, uint64_t) = reduce_short_axis>
static __device__ __forceinline__ void reduce_short_axes(const struct task *task,
                                                         const struct partials *partials,
                                                         uint64_t first, uint64_t end) {
    notes noted = 0;
    for (uint64_t output = first + threadIdx.x; output < end; output += TILE_THREADS)
        notes_add(&noted, partials, reduce(task, output), output);
    notes_submit(noted, partials);
}
