/* How a thread reads its part of a large reduction: 64 bytes at a time, into registers. */
#pragma once

#include <type_traits>

#include "kernels/cuda/reduce/whole.cuh"
#include "kernels/element/reduce/strip.h"

/* Narrow elements stay packed in 32-bit words, where one instruction compares two of them. */
template <int size> struct strip_words {
    using word_type = word<size == 8 ? 8 : 4>;
    static constexpr int count = STRIP_BYTES / sizeof(word_type);
    static constexpr unsigned length = STRIP_BYTES / size;
    static constexpr int word_length = sizeof(word_type) / size;
    static constexpr int pack_length = PACK_BYTES / size;
    static constexpr word_type ones = ~word_type(0) / word<size>(~0ULL); /* 1 in each element */
    static constexpr word_type signs = ones << (8 * size - 1);

    word_type words[count];
};

struct strip_packs {
    uint4 packs[STRIP_PACKS];
};

/* Element e of pack p is at index first + p * pack_step + e * element_step on the axis. */
struct strip_place {
    uint64_t first;
    unsigned pack_step, element_step;
};

/* The least or greatest of a strip's elements, after `change` to each word. Bytes are compared as
 * the high halves of 16-bit words, whose low halves cannot change the order. */
template <bool is_signed, bool greatest, int size, class Change>
static __device__ __forceinline__ uint64_t strip_bound(const strip_words<size> &strip,
                                                       Change change) {
    using word_type = typename strip_words<size>::word_type;
    using compared = std::conditional_t<is_signed, std::make_signed_t<word_type>, word_type>;
    auto pick = [](word_type a, word_type b) -> word_type {
        if constexpr (size >= 4)
            return greatest == ((compared)a > (compared)b) ? a : b;
        else if constexpr (is_signed)
            return greatest ? __vmaxs2(a, b) : __vmins2(a, b);
        else
            return greatest ? __vmaxu2(a, b) : __vminu2(a, b);
    };
    word_type bound = 0;
#pragma unroll
    for (int k = 0; k < strip.count; k++) {
        word_type word = change(strip.words[k]);
        bound = k ? pick(bound, word) : word;
        if (size == 1)
            bound = pick(bound, word << 8);
    }
    return size >= 4 ? bound : pick(bound, bound << 16) >> (32 - 8 * size);
}

/* The compiler drops the bounds that a caller does not use. */
template <int size>
static __device__ __forceinline__ struct bounds strip_bounds(const strip_words<size> &strip,
                                                             bool is_float) {
    using word_type = typename strip_words<size>::word_type;
    constexpr word_type signs = strip_words<size>::signs;
    auto as_is = [](word_type word) { return word; };
    /* Each magnitude less one, under a sign bit that is set unless the magnitude was zero. */
    auto lowered = [](word_type word) { return (word & ~signs) + ~signs; };
    constexpr uint64_t sign = 1ULL << (8 * size - 1);
    struct bounds bounds = {strip_bound<false, false>(strip, as_is),
                            strip_bound<false, true>(strip, as_is),
                            strip_bound<true, false>(strip, as_is),
                            strip_bound<true, true>(strip, as_is),
                            (strip_bound<true, false>(strip, lowered) ^ sign) + 1,
                            0};
    if (!bounds.unsigned_min || (is_float && bounds.signed_min == sign)) {
        bounds.zeros = strip.length;
#pragma unroll
        for (word_type word : strip.words) {
            word_type nonzero = (lowered(word) | (is_float ? 0 : word)) & signs;
            bounds.zeros -= size >= 4 ? nonzero != 0 : __popc(nonzero);
        }
    }
    return bounds;
}

/* Keeps a strip with holes on the fast way. Returns the number of NaNs. An addition carries into an
 * element's sign bit if its magnitude is too great for a number or, for the fnuz types, not zero.
 */
template <int type, int size>
static __device__ __forceinline__ unsigned strip_replace_nans(strip_words<size> *strip,
                                                              uint64_t filler) {
    using word_type = typename strip_words<size>::word_type;
    constexpr word_type ones = strip_words<size>::ones, signs = strip_words<size>::signs;
    bool fnuz = type_traits(type).family == FAMILY_FNUZ;
    word_type headroom = ~signs - (fnuz ? 0 : (word_type)value_greatest(type) * ones);
    unsigned nans = 0;
#pragma unroll
    for (word_type &word : strip->words) {
        word_type carried = (word & ~signs) + headroom;
        word_type marks = ((fnuz ? word & ~carried : carried) & signs) >> (8 * size - 1);
        word_type mask = marks * (word_type)type_mask(type);
        word = (word & ~mask) | ((word_type)filler * ones & mask);
        nans += __popc((uint32_t)marks);
    }
    return nans;
}

/* Sums of f64 ask only for exponents and zeros. High words show those at half the cost, once
 * their last bit stands for the low word. */
static __device__ __forceinline__ struct bounds rough_bounds(const strip_words<8> &strip) {
    strip_words<4> high;
#pragma unroll
    for (int k = 0; k < high.count; k++)
        high.words[k] =
            (uint32_t)(strip.words[k / 2] >> 32) | min((uint32_t)strip.words[k / 2], 1U);
    struct bounds bounds = strip_bounds(high, true);
    return {0, bounds.unsigned_max << 32, 0, bounds.signed_max << 32, bounds.least_magnitude << 32,
            0};
}

/* Calls visit(bits, index) for each element. To keep the code small the loop is rolled, so the
 * words move down past it: registers cannot be indexed. */
template <int size, class Visit>
static __device__ __forceinline__ void strip_for_each(strip_words<size> strip,
                                                      struct strip_place place, Visit visit) {
    constexpr int step = size >= 4 ? strip.count / STRIP_PACKS : 1; /* in words */
#pragma unroll 1
    for (unsigned first = 0; first < strip.length; first += step * strip.word_length) {
        uint64_t index = place.first + (first / strip.pack_length * place.pack_step +
                                        first % strip.pack_length * place.element_step);
#pragma unroll
        for (int k = 0; k < step * strip.word_length; k++)
            visit((word<size>)(strip.words[k / strip.word_length] >>
                               k % strip.word_length * 8 * size),
                  index + k * place.element_step);
#pragma unroll
        for (int k = step; k < strip.count; k++)
            strip.words[k - step] = strip.words[k];
    }
}

/* Loads packs that are `step` packs apart, and pads those that are `left` elements on or more.
 * Streaming loads are a little slower, but leave spilled registers in the cache. */
template <int size, bool streaming>
static __device__ __forceinline__ strip_words<size> load_packs(const void *first, unsigned step,
                                                               unsigned left, word<size> padding) {
    using word_type = typename strip_words<size>::word_type;
    pack<word_type> filler;
#pragma unroll
    for (word_type &word : filler.at)
        word = padding * strip_words<size>::ones;
    auto load = [](const uint4 *address) { return streaming ? __ldcs(address) : *address; };
    strip_packs strip;
#pragma unroll
    for (unsigned k = 0; k < STRIP_PACKS; k++)
        strip.packs[k] = k * step * strip_words<size>::pack_length < left
                             ? load((const uint4 *)first + k * step)
                             : bits_as<uint4>(filler);
    return bits_as<strip_words<size>>(strip);
}

/* Loads from rows that are `step` rows apart, and pads those that are `left` rows on or more. */
template <int size>
static __device__ __forceinline__ strip_words<size> load_apart(const word<size> *first,
                                                               unsigned step, uint64_t inner,
                                                               unsigned left, word<size> padding) {
    strip_words<size> strip = {};
    unsigned count = left < strip.length * step ? (left + step - 1) / step : strip.length;
#pragma unroll
    for (unsigned k = 0; k < strip.length; k++, first += step * inner) {
        typename strip_words<size>::word_type element = k < count ? *first : padding;
        strip.words[k / strip.word_length] += element << k % strip.word_length * 8 * size;
    }
    return strip;
}

enum padding {
    PAD_NOTHING, /* for one row only: what does not fill a span is loose */
    PAD_FOR_SUMS,
    PAD_WITH_FIRST, /* the axis's first element, at an index where it can win no tie */
};

/* The part of an axis that one segment's spans cover, and the elements outside all spans, which the
 * first segment takes. A segment is a few MiB at most. */
struct stretch {
    uint64_t begin;
    unsigned length, head, loose;
};

/* Spans cover whole granules, from the first element on that is aligned. */
template <int size>
static __device__ __forceinline__ struct stretch
stretch_of(const word<size> *axis, uint64_t length, unsigned alignment, unsigned granule,
           uint64_t segment_length, unsigned segment) {
    unsigned head =
        (unsigned)min((uint64_t)((0 - (uintptr_t)axis) & (alignment - 1)) / size, length);
    unsigned tail = (unsigned)(length - head) & (granule - 1);
    uint64_t begin = min(head + segment * segment_length, length - tail);
    return {begin, (unsigned)min(segment_length, length - tail - begin), head,
            segment ? 0 : head + tail};
}

/* A seat's part of the input. */
template <int type, padding pad, bool streaming> struct axis_walk {
    static constexpr int size = size_of_type<type>;
    static constexpr unsigned pack_length = strip_words<size>::pack_length;

    const struct recipe *recipe;
    const struct tiling *tiling;
    struct seat seat;
    const word<size> *axis;
    uint64_t inner;
    unsigned phases, span, load_length;
    struct stretch stretch;
    unsigned at; /* where the next strip begins in the stretch */

    __device__ __forceinline__ axis_walk(const struct task *task, const struct tiling *tiling,
                                         struct seat seat)
        : recipe(&task->recipe), tiling(tiling), seat(seat) {
        axis = (const word<size> *)task->input.address + reduce_first_element(recipe, seat.output);
        inner = pad == PAD_NOTHING ? 1 : recipe->inner;
        phases = pad == PAD_NOTHING ? (unsigned)WARP : tiling->phases;
        span = phases * strip_words<size>::length;
        load_length = inner == 1 ? pack_length : 1;
        unsigned alignment = inner > 1 ? 1 : tiling->segments > 1 ? CACHE_LINE_BYTES : PACK_BYTES;
        stretch = stretch_of<size>(axis, recipe->length, alignment,
                                   pad == PAD_NOTHING ? span : load_length,
                                   tiling->segment_spans * span, seat.segment);
        at = seat.share * span + seat.phase * load_length;
    }

    /* Calls visit(bits, index) for the elements that are in no strip. */
    template <class Visit> __device__ __forceinline__ void loose_elements(Visit visit) const {
#pragma unroll 1
        for (unsigned k = seat.share * phases + seat.phase; k < stretch.loose;
             k += tiling->shares * phases) {
            uint64_t index = k < stretch.head ? k : recipe->length - (stretch.loose - k);
            visit(axis[index], index);
        }
    }

    /* Calls visit(strip, place) until that returns false. The next call starts with that strip. */
    template <class Visit> __device__ __forceinline__ void strips(Visit visit) {
        word<size> padding = filler_for_sums(type);
        if (pad == PAD_WITH_FIRST && stretch.length)
            padding = *axis;
        const word<size> *first = axis + stretch.begin * inner;
        for (; at < stretch.length; at += tiling->shares * span) {
            unsigned left = pad == PAD_NOTHING ? span : stretch.length - at;
            if (!visit(inner == 1
                           ? load_packs<size, streaming>(first + at, phases, left, padding)
                           : load_apart<size>(first + at * inner, phases, inner, left, padding),
                       {stretch.begin + at, phases * pack_length, inner == 1 ? 1 : phases}))
                return;
        }
    }

    /* Of the strip that is being visited. */
    __device__ __forceinline__ bool is_padded() const {
        return pad != PAD_NOTHING && stretch.length - at <= span - phases * load_length;
    }

    __device__ __forceinline__ bool is_padding(uint64_t index) const {
        return pad != PAD_NOTHING && (unsigned)(index - stretch.begin) >= stretch.length;
    }
};
