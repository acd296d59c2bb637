/* An exact fixed-point number in signed 32-bit limbs. With limbs in [-2^31, 2^31) each number has
 * one form, whatever the order of the additions, and a carry stops at once in a zero limb even
 * when the total changes sign. So many threads can add to one number with 32-bit atomics alone. */
#pragma once

#include "kernels/element/value.h"

enum { LIMB_BITS = 32 };

struct limbs {
    int32_t *first;
    unsigned stride, count;
    int exponent;   /* of the first limb; a multiple of LIMB_BITS */
    bool contended; /* other threads add at the same time */
};

PORTABLE int32_t *limb_at(struct limbs limbs, unsigned index) {
    return limbs.first + index * limbs.stride;
}

/* 0 outside the limbs. */
PORTABLE int32_t limb_or_zero(struct limbs limbs, int index) {
    return (unsigned)index < limbs.count ? *limb_at(limbs, (unsigned)index) : 0;
}

/* Adds an amount's low 32 bits to a limb, and returns what is left for the next one. */
PORTABLE int64_t limb_add(int32_t *limb, bool contended, int64_t amount) {
    uint32_t old;
    if (contended) {
#ifdef __CUDA_ARCH__
        old = atomicAdd((uint32_t *)limb, (uint32_t)amount);
#else
        old = __atomic_fetch_add((uint32_t *)limb, (uint32_t)amount, __ATOMIC_RELAXED);
#endif
    } else {
        old = (uint32_t)*limb;
        *limb = (int32_t)(old + (uint32_t)amount);
    }
    return (amount + (old ^ 0x80000000U)) >> LIMB_BITS;
}

/* Adds an amount of at most 2^62 in magnitude, in units of limb `index`. Nothing is written
 * outside the limbs, whatever the input. */
PORTABLE void limbs_add_at(struct limbs limbs, unsigned index, int64_t amount) {
    for (; amount && index < limbs.count; index++)
        amount = limb_add(limb_at(limbs, index), limbs.contended, amount);
}

/* Adds amount * 2^exponent, for an amount of at most 2^62 in magnitude. It goes through the limbs
 * that `width` bits can reach without a branch, since seldom is anything left after them. */
PORTABLE void limbs_add(struct limbs limbs, int64_t amount, int width, int exponent) {
    unsigned position = (unsigned)(exponent - limbs.exponent);
    unsigned index = position / LIMB_BITS;
    unsigned shift = position % LIMB_BITS;
    unsigned reach = width <= LIMB_BITS ? 2 : 3;
    if (!amount || index > limbs.count - reach)
        return;
    int64_t rest = (amount >> (LIMB_BITS - shift)) +
                   limb_add(limb_at(limbs, index), limbs.contended, (uint32_t)amount << shift);
    for (unsigned k = 1; k < reach; k++)
        rest = limb_add(limb_at(limbs, index + k), limbs.contended, rest);
    limbs_add_at(limbs, index + reach, rest);
}

/* Adds a finite value. */
PORTABLE void limbs_add_value(struct limbs limbs, int type, uint64_t bits) {
    if (type_is_float(type)) {
        int64_t minus = -(int64_t)value_is_negative(type, bits);
        limbs_add(limbs, ((int64_t)value_significand(type, bits) ^ minus) - minus,
                  8 * (int)type_size(type), value_exponent(type, bits));
    } else if (type_size(type) < 8) {
        limbs_add(limbs, value_as_integer(type, bits), 32, 0);
    } else {
        limbs_add(limbs, (uint32_t)bits, 32, 0);
        limbs_add(limbs, value_high_half(type, bits), 32, 32);
    }
}

/* Adds or takes away a * b * 2^exponent. */
PORTABLE void limbs_add_product(struct limbs limbs, uint64_t a, uint64_t b, int exponent,
                                bool negative) {
    enum { PIECE_BITS = 62 };
    for (__uint128_t rest = (__uint128_t)a * b; rest; rest >>= PIECE_BITS) {
        int64_t piece = (int64_t)((uint64_t)rest & ((1ULL << PIECE_BITS) - 1));
        limbs_add(limbs, negative ? -piece : piece, PIECE_BITS, exponent);
        exponent += PIECE_BITS;
    }
}

/* Adds the square of a finite value. */
PORTABLE void limbs_add_square(struct limbs limbs, int type, uint64_t bits) {
    uint64_t significand = value_significand(type, bits);
    int exponent = 2 * value_exponent(type, bits);
    if (type_size(type) <= 2 || type == TYPE_F32)
        limbs_add(limbs, (int64_t)(significand * significand), 16 * (int)type_size(type), exponent);
    else
        limbs_add_product(limbs, significand, significand, exponent, false);
}

/* Most limbs are zero, and a GPU thread that looks at one at a time waits for each. */
PORTABLE bool four_limbs_are_zero(struct limbs limbs, int first) {
    limbs.first = limb_at(limbs, (unsigned)first);
    return !(*limb_at(limbs, 0) | *limb_at(limbs, 1) | *limb_at(limbs, 2) | *limb_at(limbs, 3));
}

/* The highest limb below `end` that is not zero, or -1. It has the sign of all that is below. */
PORTABLE int limbs_highest_below(struct limbs limbs, int end) {
    while (end >= 4 && four_limbs_are_zero(limbs, end - 4))
        end -= 4;
    while (end > 0 && !*limb_at(limbs, (unsigned)end - 1))
        end--;
    return end > 0 ? end - 1 : -1;
}

/* The lowest limb that is not zero, or the count. */
PORTABLE int limbs_lowest(struct limbs limbs) {
    unsigned index = 0;
    while (index + 4 <= limbs.count && four_limbs_are_zero(limbs, (int)index))
        index += 4;
    while (index < limbs.count && !*limb_at(limbs, index))
        index++;
    return (int)index;
}

/* Replaces `squares` with count * squares - sum^2, which is count^2 times the variance. The
 * exponent of `squares` is twice that of `sum`. */
PORTABLE void limbs_center_squares(struct limbs squares, struct limbs sum, uint64_t count) {
    int highest = limbs_highest_below(sum, (int)sum.count);
    int lowest = limbs_lowest(sum);
    int first = limbs_lowest(squares);
    int top = limbs_highest_below(squares, (int)squares.count);
    first = first < 2 * lowest ? first : 2 * lowest;
    top = top > 2 * highest ? top : 2 * highest;
    __int128_t column = 0;
    for (int k = first; k < (int)squares.count && (k <= top || column); k++) {
        int32_t *limb = limb_at(squares, (unsigned)k);
        column += (__int128_t)*limb * (int64_t)count;
        int last = k - lowest < highest ? k - lowest : highest;
        for (int i = k - last; i <= last; i++)
            column -= (int64_t)*limb_at(sum, (unsigned)i) * *limb_at(sum, (unsigned)(k - i));
        *limb = (int32_t)column;
        column = (column - *limb) >> LIMB_BITS;
    }
}
