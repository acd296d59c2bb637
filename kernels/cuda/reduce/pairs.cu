/* The kernels for dot, sqdist, dist and maxdiff. */
#include "kernels/cuda/reduce/whole.cuh"
#include "kernels/element/reduce/pairs.h"

enum { PAIR_STRIP = 1 << PAIR_STRIP_BITS, LIKE_STRIP = 1 << LIKE_STRIP_BITS };

/* Where a thread's strip lies in either operand. The threads' elements are interleaved: one by one,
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
        __syncwarp(together); /* threads that part in a loop of atomics would stay apart */
    }
}

/* Calls take(k, bits) for each element of an operand's strip, which is padded with zeros. */
template <int size, int strip_length, int run, class Take>
static __device__ __forceinline__ void load_strip(const struct span *span, struct pair_place place,
                                                  Take take) {
    constexpr int width = PACK_BYTES / size < run ? PACK_BYTES / size : run;
    const word<size> *from = (const word<size> *)span->address + place.first;
    if (place.packed) {
#pragma unroll
        for (int k = 0; k < strip_length; k += width) {
            auto loaded = pack_load<word<size>, width>(from + k / run * run * (unsigned)place.step,
                                                       k % run / width);
#pragma unroll
            for (int j = 0; j < width; j++)
                take(k + j, loaded.at[j]);
        }
    } else {
#pragma unroll
        for (unsigned k = 0; k < strip_length; k++, from += place.step)
            take(k, k < place.count ? __ldcs(from) : 0);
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

/* All of some floats are multiples of 2^finest, and below 2^ceiling. */
struct extent {
    int finest, ceiling;
    bool finite;
};

template <int type>
static __device__ __forceinline__ struct extent extent_of(const uint32_t (&strip)[LIKE_STRIP]) {
    constexpr int shift = 33 - 8 * size_of_type<type>; /* which drops the sign */
    uint32_t greatest = 0, below_least = UINT32_MAX;
#pragma unroll
    for (uint32_t bits : strip) {
        greatest = max(greatest, bits << shift);
        below_least = min(below_least, (bits << shift) - 1);
    }
    return {value_exponent(type, below_least >> shift), value_ceiling(type, greatest >> shift),
            value_is_finite(type, greatest >> shift)};
}

/* Sums the products, or the squared differences, in two f64. Returns false if those are too few. */
template <int type, bool dot>
static __device__ __forceinline__ bool add_narrow_pairs(struct limbs limbs, const uint32_t *a,
                                                        const uint32_t *b, struct extent of_a,
                                                        struct extent of_b) {
    struct value_strip strip = {NULL, LIKE_STRIP, LIKE_STRIP_BITS};
    int finest = dot ? of_a.finest + of_b.finest : 2 * min(of_a.finest, of_b.finest);
    int ceiling = dot ? of_a.ceiling + of_b.ceiling : 2 * (max(of_a.ceiling, of_b.ceiling) + 1);
    if (finest < fine_grid(strip, ceiling))
        return false;
    double anchor = strip_anchor(strip, ceiling), sum = 0, rest = 0;
#pragma unroll
    for (unsigned k = 0; k < LIKE_STRIP; k++) {
        double x = value_as_double(type, a[k]), y = value_as_double(type, b[k]);
        if (!dot)
            x = y = x - y;
        double on_grid = fma(x, y, anchor) - anchor;
        sum += on_grid;
        rest += fma(x, y, -on_grid);
    }
    limbs_add_in_two(limbs, sum, rest, strip, ceiling);
    return true;
}

/* An f64 holds these types' products, so they are the terms as they are: ab, or -2ab + aa + bb. */
template <int type, bool dot>
static __device__ __forceinline__ void add_wide_pairs(struct limbs limbs, const uint32_t *a,
                                                      const uint32_t *b) {
#pragma unroll 1
    for (int product = 0; product < (dot ? 1 : 3); product++) {
        double terms[LIKE_STRIP];
#pragma unroll
        for (unsigned k = 0; k < LIKE_STRIP; k++)
            terms[k] = value_as_double(type, product == 2 ? b[k] : a[k]) *
                       value_as_double(type, product == 1 ? a[k] : b[k]) *
                       (dot || product ? 1 : -2);
        limbs_add_terms(limbs, terms, LIKE_STRIP, LIKE_STRIP_BITS);
    }
}

/* Not a generic lambda, on which CUDA 12.0's compiler crashes. */
template <int type, bool dot>
static __device__ __forceinline__ void
walk_like_pairs(const struct task *task, const struct tiling *tiling, struct seat seat,
                struct totals totals, struct census *census) {
    constexpr int size = size_of_type<type>, run = PACK_BYTES / size;
    walk_places<LIKE_STRIP, run>(task, tiling, seat, [&](struct pair_place place) INLINED {
        uint32_t a[LIKE_STRIP], b[LIKE_STRIP];
        /* Both in one branch, so that the second's loads do not wait for the first's. */
        auto load_both = [&](bool packed) INLINED {
            place.packed = packed;
            load_strip<size, LIKE_STRIP, run>(&task->input, place,
                                              [&](int k, uint32_t bits) INLINED { a[k] = bits; });
            load_strip<size, LIKE_STRIP, run>(&task->aux, place,
                                              [&](int k, uint32_t bits) INLINED { b[k] = bits; });
        };
        if (place.packed)
            load_both(true);
        else
            load_both(false);
        struct extent of_a = extent_of<type>(a), of_b = extent_of<type>(b);
        if (!of_a.finite || !of_b.finite)
            for (unsigned k = 0; k < place.count; k++)
                totals_add_pair(totals, census, task, pair_index(place, run, k));
        else if (!add_narrow_pairs<type, dot>(totals.squares, a, b, of_a, of_b))
            add_wide_pairs<type, dot>(totals.squares, a, b);
    });
}

/* The ways to add a seat's part of the input to its totals. */
template <bool dot> struct like_pairs {
    static constexpr int resident_blocks = PAIR_RESIDENT_BLOCKS;

    static __device__ __forceinline__ void gather(const struct task *task,
                                                  const struct tiling *tiling, struct seat seat,
                                                  int32_t *column, struct census *census) {
        struct totals totals =
            totals_without_sum(totals_at(column, tiling_columns(tiling), true, TYPE_F32, true));
        __builtin_assume(__isShared(totals.squares.first));
        if (task->input.type == TYPE_F32)
            walk_like_pairs<TYPE_F32, dot>(task, tiling, seat, totals, census);
        else if (task->input.type == TYPE_BF16)
            walk_like_pairs<TYPE_BF16, dot>(task, tiling, seat, totals, census);
        else
            walk_like_pairs<TYPE_F16, dot>(task, tiling, seat, totals, census);
    }
};

struct any_pairs {
    static constexpr int resident_blocks = PRODUCT_RESIDENT_BLOCKS;

    static __device__ __forceinline__ void gather(const struct task *task,
                                                  const struct tiling *tiling, struct seat seat,
                                                  int32_t *column, struct census *census) {
        struct totals totals = reduce_totals_at(task, true, column, tiling_columns(tiling), true);
        __builtin_assume(__isShared(totals.squares.first));
        auto add_strip = [&](struct pair_strip strip) INLINED {
            if (task->recipe.op == OP_DOT)
                limbs_add_products(totals.squares, strip, strip.a, strip.b);
            else
                limbs_add_squared_differences(totals.squares, strip);
        };
        walk_pairs(task, tiling, seat, add_strip,
                   [&](uint64_t at) INLINED { totals_add_pair(totals, census, task, at); });
    }
};

template <class Way>
static __global__ void __launch_bounds__(TILE_THREADS, Way::resident_blocks)
    products_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place block) INLINED {
        auto gather = [&](struct seat seat, struct totals totals, struct census *census) INLINED {
            Way::gather(&part.task, &part.tiling, seat, totals.squares.first, census);
        };
        tile_totals(&part.task, reduce_value_type(&part.task), true, &part.tiling, &part.partials,
                    part.first_block + block.block, dynamic_shared(), gather);
    });
}

template <class Way>
static __global__ void __launch_bounds__(TILE_THREADS, Way::resident_blocks)
    whole_products_kernel(const __grid_constant__ whole_bundle parts) {
    whole_totals<MOST_TOTALS_LIMBS - MOST_SUM_LIMBS>(
        parts, [](const whole_view &view, int32_t *column, struct census *census)
                   INLINED { Way::gather(&view.task, &view.tiling, view.seat, column, census); });
}

static __device__ __forceinline__ struct extreme
gather_maxdiff(const struct task *task, const struct tiling *tiling, struct seat seat) {
    struct extreme extreme = extreme_none();
    struct widest_pair widest = {};
    walk_pairs(
        task, tiling, seat,
        [&](struct pair_strip strip) INLINED { widest_pair_add_strip(&widest, strip); },
        [&](uint64_t at) INLINED { extreme_merge(&extreme, extreme_of_pair(task, at)); });
    extreme_merge(&extreme, extreme_of_widest_pair(widest));
    return extreme;
}

static __global__ void __launch_bounds__(TILE_THREADS, PAIR_RESIDENT_BLOCKS)
    maxdiff_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place block) INLINED {
        const struct task *task = &part.task;
        tile_extreme(task, reduce_value_type(task), &part.tiling, &part.partials,
                     part.first_block + block.block, dynamic_shared(),
                     [&](struct seat seat)
                         INLINED { return gather_maxdiff(task, &part.tiling, seat); });
    });
}

static __global__ void __launch_bounds__(TILE_THREADS, PAIR_RESIDENT_BLOCKS)
    whole_maxdiff_kernel(const __grid_constant__ whole_bundle parts) {
    whole_extreme(parts, [](const whole_view &view) INLINED {
        return gather_maxdiff(&view.task, &view.tiling, view.seat);
    });
}

reduce_kernel *pairs_kernel(const struct task *task) {
    if (!has_like_pairs(task))
        return task->recipe.op == OP_MAXDIFF ? maxdiff_kernel : products_kernel<any_pairs>;
    return task->recipe.op == OP_DOT ? products_kernel<like_pairs<true>>
                                     : products_kernel<like_pairs<false>>;
}

whole_kernel *whole_pairs_kernel(const struct task *task) {
    if (!has_like_pairs(task))
        return task->recipe.op == OP_MAXDIFF ? whole_maxdiff_kernel
                                             : whole_products_kernel<any_pairs>;
    return task->recipe.op == OP_DOT ? whole_products_kernel<like_pairs<true>>
                                     : whole_products_kernel<like_pairs<false>>;
}
