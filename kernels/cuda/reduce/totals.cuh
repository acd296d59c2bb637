/* The kernel for sums, spreads and stats. What it gathers is fixed when it is compiled, since a
 * loop that could do it all would not fit the registers. */
#pragma once

#include "kernels/cuda/reduce/strips.cuh"

/* Each includes those before it. */
enum gathering { GATHER_SUM, GATHER_SQUARES, GATHER_RANKS };

template <int type, int size>
static __device__ __forceinline__ void bins_add_strip(int32_t *bins, strip_words<size> strip,
                                                      bool with_sum, bool with_squares) {
    /* One loop for both, or the compiler would keep every value of the first for the second. */
    auto add = [&](bool values, bool squares) INLINED {
#pragma unroll
        for (unsigned k = 0; k < strip.length; k++) {
            uint32_t word = strip.words[k / strip.word_length];
            float value = f32_from_bits(size == 4 ? word : k % 2 ? word & 0xffff0000 : word << 16);
            if (values)
                bins_add_value<type>(bins, value);
            if (squares)
                bins_add_square<type>(bins, value);
        }
    };
    if (with_sum)
        add(true, with_squares);
    else
        add(false, true);
}

/* A thread sums narrow strips in registers, and others value by value. Where there are bins, a
 * warp that meets a wide strip moves to those, for longer each time that it does. */
template <int type, enum gathering what, enum padding pad>
static __device__ __forceinline__ void gather_totals(const struct task *task,
                                                     const struct tiling *tiling, struct seat seat,
                                                     int32_t *column, struct census *census) {
    constexpr int size = size_of_type<type>;
    constexpr bool with_squares = what >= GATHER_SQUARES, with_ranks = what == GATHER_RANKS;
    constexpr bool has_bins = type == TYPE_F32 || type == TYPE_BF16;
    const struct recipe *recipe = &task->recipe;
    struct totals totals = totals_at(column, tiling_columns(tiling), true, type, with_squares);
    __builtin_assume(__isShared(totals.sum.first));
    __builtin_assume(__isShared(totals.squares.first));
    axis_walk<type, pad, with_squares> walk(task, tiling, seat);

    auto add_element = [&](uint64_t bits, uint64_t) INLINED {
        totals_add_value(totals, census, type, bits);
        if (!with_ranks) /* so that they take no registers */
            census->zeros = census->min_rank = census->max_rank = 0;
    };
    /* Padding changes no sum, but would be ranked and counted as zeros. */
    auto misleads = [&] { return with_ranks && walk.is_padded(); };
    auto add_by_value = [&](strip_words<size> words, struct strip_place place) INLINED {
        strip_for_each(words, place, [&](uint64_t bits, uint64_t index) INLINED {
            if (!with_ranks || !walk.is_padding(index))
                add_element(bits, index);
        });
    };
    auto find_bounds = [](strip_words<size> words) INLINED {
        if constexpr (type == TYPE_F64 && !with_ranks)
            return rough_bounds(words);
        else
            return strip_bounds(words, type_is_float(type));
    };
    /* Returns the number of NaNs that it replaced. */
    auto survey = [&](strip_words<size> *words, struct bounds *bounds) INLINED {
        unsigned nans = 0;
        *bounds = find_bounds(*words);
        if (!with_ranks && bounds_hold_nan(*bounds, type)) {
            nans = strip_replace_nans<type>(words, filler_for_sums(type));
            *bounds = find_bounds(*words);
        }
        return nans;
    };
    auto note_bounds = [&](struct bounds bounds) INLINED {
        census_add_strip(census, bounds, type);
        if (with_ranks)
            census_rank_strip(census, bounds, type);
    };

    auto add_in_registers = [&](strip_words<size> words, struct strip_place place) INLINED {
        constexpr int count_bits = size == 1 ? 6 : size == 2 ? 5 : size == 4 ? 4 : 3;
        word<size> values[words.length];
        struct value_strip strip = {values, words.length, count_bits};
        unsigned nans = survey(&words, &strip.bounds);
        memcpy(values, &words, sizeof values);
        unsigned wide = !strip_is_narrow(strip, type, with_squares);
        /* Threads that went different ways, or parted in a loop of atomics, would not rejoin.
         * Without padding, all of a warp's threads have as many strips. */
        if (has_bins)
            wide = __any_sync(pad == PAD_NOTHING ? FULL_WARP : __activemask(), wide);
        if (has_bins && wide && tiling->bins)
            return false;
        census->nans += nans;
        if (wide || misleads()) {
            add_by_value(words, place);
        } else {
            totals_add_strip(totals, strip, type);
            note_bounds(strip.bounds);
        }
        return true;
    };

    /* Squares alone are quicker in the bins. */
    bool with_sum =
        what != GATHER_SQUARES || recipe->op != OP_NORM || recipe->flags & FLAG_TO_STATE;
    bool prefers_bins = has_bins && tiling->bins && !with_sum;
    walk.loose_elements(add_element);
    if constexpr (has_bins) {
        constexpr unsigned most_strips = MOST_VALUES_IN_BINS / strip_words<size>::length;
        int32_t *bins = column + totals_limbs(totals).count * WARP;
        unsigned stint = prefers_bins ? most_strips : 1, room = most_strips;
        for (;; walk.at += tiling->shares * walk.span) { /* past the last strip of a stint */
            if (!prefers_bins)
                walk.strips(add_in_registers);
            if (walk.at >= walk.stretch.length)
                break;
            stint = min(4 * stint, most_strips);
            if (stint > room) {
                bins_drain(totals, type, 0, 1);
                room = most_strips;
            }
            unsigned room_after = room - stint;
            walk.strips([&](strip_words<size> words, struct strip_place place) INLINED {
                struct bounds bounds;
                census->nans += survey(&words, &bounds);
                if (bins_can_take(type, with_squares, bounds_greatest_magnitude(bounds, type)) &&
                    !misleads()) {
                    note_bounds(bounds);
                    bins_add_strip<type>(bins, words, with_sum, with_squares);
                } else {
                    add_by_value(words, place);
                }
                return --room > room_after;
            });
        }
    } else {
        walk.strips(add_in_registers);
    }
}

template <enum gathering what>
static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    totals_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        const struct task *task = &part.task;
        auto gather = [&](struct seat seat, struct totals totals, struct census *census) INLINED {
            with_constant_type(task->input.type, [&](auto type) INLINED {
                gather_totals<type, what, PAD_FOR_SUMS>(task, &part.tiling, seat, totals.sum.first,
                                                        census);
            });
        };
        tile_totals(task, task->input.type, what >= GATHER_SQUARES, &part.tiling, &part.partials,
                    part.first_block + place.block, dynamic_shared(), gather);
    });
}

template <enum gathering what>
static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    whole_totals_kernel(const __grid_constant__ whole_bundle parts) {
    constexpr enum padding pad = what == GATHER_RANKS ? PAD_NOTHING : PAD_FOR_SUMS;
    constexpr unsigned most_rows = what == GATHER_SUM ? MOST_SUM_LIMBS + SUM_BINS : TILE_THREADS;
    whole_totals<most_rows>(
        parts, [](const whole_view &view, int32_t *column, struct census *census) INLINED {
            with_constant_type(view.task.input.type, [&](auto type) INLINED {
                gather_totals<type, what, pad>(&view.task, &view.tiling, view.seat, column, census);
            });
        });
}
