/* The kernels for dot, sqdist, dist and maxdiff. */
#include "kernels/cuda/reduce/tile.cuh"
#include "kernels/element/reduce/pairs.h"

enum { PAIR_STRIP = 1 << PAIR_STRIP_BITS, LIKE_DOT_STRIP = 1 << LIKE_DOT_STRIP_BITS };

/* Where a thread's strip lies in either operand. The lanes' elements are interleaved: one by one,
 * or, if the strip is packed, in runs that are aligned and can be loaded whole. */
struct pair_place {
    uint64_t first, step;
    unsigned count;
    bool packed;
};

static __device__ __forceinline__ uint64_t pair_index(struct pair_place place, unsigned run,
                                                      unsigned k) {
    unsigned within = place.packed ? k % run : 0;
    return place.first + (k - within) * place.step + within;
}

static __device__ __forceinline__ const char *element_at(const struct span *span, uint64_t at) {
    return (const char *)span->address + at * type_size(span->type);
}

/* Calls visit(place) for each strip of a seat's part of the input. */
template <unsigned strip_length, unsigned run, class Visit>
static __device__ __forceinline__ void
walk_places(const struct task *task, const struct tiling *tiling, struct seat seat, Visit visit) {
    const struct recipe *recipe = &task->recipe;
    unsigned span = tiling->phases * strip_length;
    unsigned round = tiling->shares * span;
    uint64_t begin = min(seat.segment * tiling->segment_spans * span, recipe->length);
    unsigned length = (unsigned)min(tiling->segment_spans * span, recipe->length - begin);
    uint64_t first = reduce_first_element(recipe, seat.output) + begin * recipe->inner;
    uintptr_t addresses =
        (uintptr_t)element_at(&task->input, first) | (uintptr_t)element_at(&task->aux, first);
    bool in_packs = recipe->inner == 1 && addresses % PACK_BYTES == 0;
    for (unsigned at = seat.share * span; at + seat.phase < length; at += round) {
        unsigned together = __activemask();
        bool full = length - at >= span;
        bool packed = in_packs && full;
        struct pair_place place = {first + (at + seat.phase * (packed ? run : 1)) * recipe->inner,
                                   tiling->phases * recipe->inner, strip_length, packed};
        if (!full)
#pragma unroll 1
            while (at + seat.phase + (place.count - 1) * tiling->phases >= length)
                place.count--;
        visit(place);
        __syncwarp(together); /* lanes that part in a loop of atomics do not rejoin by themselves */
    }
}

/* Calls take(k, bits) for each element of an operand's strip, which is padded with zeros. */
template <int size, int strip_length, int run, class Take>
static __device__ __forceinline__ void load_strip(const struct span *span, struct pair_place place,
                                                  Take take) {
    constexpr int lanes = PACK_BYTES / size < run ? PACK_BYTES / size : run;
    const word<size> *from = (const word<size> *)span->address + place.first;
    if (place.packed) {
#pragma unroll
        for (int k = 0; k < strip_length; k += lanes) {
            auto loaded = pack_load<word<size>, lanes>(from + k / run * run * (unsigned)place.step,
                                                       k % run / lanes);
#pragma unroll
            for (int lane = 0; lane < lanes; lane++)
                take(k + lane, loaded.lane[lane]);
        }
    } else {
#pragma unroll
        for (unsigned k = 0; k < strip_length; k++, from += place.step)
            take(k, k < place.count ? *from : 0);
    }
}

static __device__ __forceinline__ void load_widened(double *to, const struct span *span,
                                                    struct pair_place place) {
    with_constant_type(span->type, [&](auto type) INLINED {
        load_strip<size_of_type<type>, PAIR_STRIP, PAIR_STRIP>(
            span, place, [&](int k, uint64_t bits) INLINED { to[k] = pair_widen(type, bits); });
    });
}

/* Calls visit_strip(strip) and visit_odd(index in the operands) for a seat's part of the input. */
template <class VisitStrip, class VisitOdd>
static __device__ __forceinline__ void walk_pairs(const struct task *task,
                                                  const struct tiling *tiling, struct seat seat,
                                                  VisitStrip visit_strip, VisitOdd visit_odd) {
    walk_places<PAIR_STRIP, PAIR_STRIP>(task, tiling, seat, [&](struct pair_place place) INLINED {
        double a[PAIR_STRIP], b[PAIR_STRIP], terms[PAIR_STRIP];
        load_widened(a, &task->input, place);
        load_widened(b, &task->aux, place);
        bool any_odd = false;
#pragma unroll
        for (unsigned k = 0; k < PAIR_STRIP; k++)
            any_odd |= pair_is_odd(a[k], b[k]);
        if (any_odd) {
            unsigned odd = 0;
#pragma unroll
            for (unsigned k = 0; k < PAIR_STRIP; k++)
                if (pair_is_odd(a[k], b[k])) {
                    odd |= 1 << k;
                    a[k] = b[k] = 0;
                }
            for (; odd; odd &= odd - 1)
                visit_odd(pair_index(place, PAIR_STRIP, __ffs(odd) - 1));
        }
        struct pair_strip strip = {a, b, terms, PAIR_STRIP, PAIR_STRIP_BITS};
        visit_strip(strip);
    });
}

/* An f64 holds these types' products, so they are the terms as they are. */
template <int type>
static __device__ __forceinline__ void
add_like_products(const struct task *task, struct pair_place place, struct totals totals,
                  struct census *census) {
    constexpr int size = size_of_type<type>, run = PACK_BYTES / size;
    uint32_t a[LIKE_DOT_STRIP], b[LIKE_DOT_STRIP];
    /* Both in one branch, so that the second's loads do not wait for the first's. */
    auto load_both = [&](bool packed) INLINED {
        place.packed = packed;
        load_strip<size, LIKE_DOT_STRIP, run>(&task->input, place,
                                              [&](int k, uint32_t bits) INLINED { a[k] = bits; });
        load_strip<size, LIKE_DOT_STRIP, run>(&task->aux, place,
                                              [&](int k, uint32_t bits) INLINED { b[k] = bits; });
    };
    if (place.packed)
        load_both(true);
    else
        load_both(false);
    double terms[LIKE_DOT_STRIP];
    bool any_odd = false;
#pragma unroll
    for (unsigned k = 0; k < LIKE_DOT_STRIP; k++) {
        terms[k] = pair_widen(type, a[k]) * pair_widen(type, b[k]);
        any_odd |= pair_is_odd(terms[k], 1);
    }
    if (!any_odd)
        limbs_add_terms(totals.squares, terms, LIKE_DOT_STRIP, LIKE_DOT_STRIP_BITS);
    else
        for (unsigned k = 0; k < place.count; k++)
            totals_add_pair(totals, census, task, pair_index(place, run, k));
}

/* Not a generic lambda, on which CUDA 12.0's compiler crashes. */
template <int type>
static __device__ __forceinline__ void
walk_like_products(const struct task *task, const struct tiling *tiling, struct seat seat,
                   struct totals totals, struct census *census) {
    walk_places<LIKE_DOT_STRIP, PACK_BYTES / size_of_type<type>>(
        task, tiling, seat, [&](struct pair_place place) INLINED {
            add_like_products<type>(task, place, totals, census);
        });
}

static __global__ void __launch_bounds__(TILE_THREADS, PAIR_RESIDENT_BLOCKS)
    like_dot_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place block) INLINED {
        const struct task *task = &part.task;
        auto gather = [&](struct seat seat, struct totals totals, struct census *census) INLINED {
            __builtin_assume(__isShared(totals.squares.first));
            if (task->input.type == TYPE_F32)
                walk_like_products<TYPE_F32>(task, &part.tiling, seat, totals, census);
            else if (task->input.type == TYPE_BF16)
                walk_like_products<TYPE_BF16>(task, &part.tiling, seat, totals, census);
            else
                walk_like_products<TYPE_F16>(task, &part.tiling, seat, totals, census);
        };
        tile_totals(task, TYPE_F64, true, &part.tiling, &part.partials,
                    part.first_block + block.block, dynamic_shared(), gather);
    });
}

/* It is quicker with fewer blocks than with its strips spilled from the registers. */
static __global__ void __launch_bounds__(TILE_THREADS, PAIR_RESIDENT_BLOCKS - 1)
    products_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place block) INLINED {
        const struct task *task = &part.task;
        auto gather = [&](struct seat seat, struct totals totals, struct census *census) INLINED {
            __builtin_assume(__isShared(totals.squares.first));
            auto add_strip = [&](struct pair_strip strip) INLINED {
                if (task->recipe.op == OP_DOT)
                    limbs_add_products(totals.squares, strip, strip.a, strip.b);
                else
                    limbs_add_squared_differences(totals.squares, strip);
            };
            walk_pairs(task, &part.tiling, seat, add_strip,
                       [&](uint64_t at) INLINED { totals_add_pair(totals, census, task, at); });
        };
        tile_totals(task, reduce_value_type(task), true, &part.tiling, &part.partials,
                    part.first_block + block.block, dynamic_shared(), gather);
    });
}

static __global__ void __launch_bounds__(TILE_THREADS, PAIR_RESIDENT_BLOCKS)
    maxdiff_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place block) INLINED {
        const struct task *task = &part.task;
        auto gather = [&](struct seat seat) INLINED {
            struct extreme extreme = extreme_none();
            struct widest_pair widest = {};
            walk_pairs(
                task, &part.tiling, seat,
                [&](struct pair_strip strip) INLINED { widest_pair_add_strip(&widest, strip); },
                [&](uint64_t at) INLINED { extreme_merge(&extreme, extreme_of_pair(task, at)); });
            extreme_merge(&extreme, extreme_of_widest_pair(widest));
            return extreme;
        };
        tile_extreme(task, reduce_value_type(task), &part.tiling, &part.partials,
                     part.first_block + block.block, dynamic_shared(), gather);
    });
}

reduce_kernel *pairs_kernel(const struct task *task) {
    if (is_like_dot(task))
        return like_dot_kernel;
    return task->recipe.op == OP_MAXDIFF ? maxdiff_kernel : products_kernel;
}
