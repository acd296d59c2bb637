/* The exact distance between two numbers, and the greatest of many. Rounding keeps order, so the
 * greatest needs only enough bits to round as it would with all of them. */
#pragma once

#include "kernels/element/reduce/extreme.h"

/* For finite numbers. */
PORTABLE bool number_is_smaller(struct number a, struct number b) {
    if (!a.significand || !b.significand || a.exponent == b.exponent)
        return a.significand < b.significand;
    return a.exponent < b.exponent;
}

/* |a - b|, for numbers without tails. */
PORTABLE struct number number_distance(struct number a, struct number b) {
    if (a.category != NUMBER_FINITE || b.category != NUMBER_FINITE) {
        bool nan = a.category == NUMBER_NAN || b.category == NUMBER_NAN ||
                   (a.category == b.category && a.negative == b.negative);
        return number_special(nan ? NUMBER_NAN : NUMBER_INFINITE, false);
    }
    bool swap = number_is_smaller(a, b);
    struct number large = swap ? b : a;
    struct number small = swap ? a : b;
    unsigned gap = (unsigned)(large.exponent - small.exponent);
    gap = gap < 127 ? gap : 127;
    __uint128_t whole = (__uint128_t)small.significand << 63;
    __uint128_t part = whole >> gap | (whole >> gap << gap != whole);
    __uint128_t distance = (__uint128_t)large.significand << 63;
    distance = a.negative == b.negative ? distance - part : distance + part;
    if (!(distance >> 64))
        return number_from_parts(false, (uint64_t)distance, large.exponent - 63);
    int shift = leading_zeros((uint64_t)(distance >> 64));
    distance <<= shift;
    struct number number = {(uint64_t)(distance >> 64), (uint64_t)distance,
                            large.exponent + 1 - shift, false, NUMBER_FINITE};
    return number;
}

/* An extreme holds a distance as a float of 128 bits with no sign, whose last bit also stands for
 * all that follow. The rank is its high half and the index its low half inverted, so that the
 * greater distance wins and extreme_none is zero. The layout is part of the stored format. */
enum { DISTANCE_BIAS = 1075, DISTANCE_INFINITE = 0xfff, DISTANCE_RANK_FRACTION = 52 };

PORTABLE struct extreme extreme_of_difference(struct number distance) {
    struct extreme extreme = extreme_none();
    if (distance.category == NUMBER_NAN) {
        extreme.rank = RANK_OF_NAN;
    } else if (distance.category == NUMBER_INFINITE) {
        extreme.rank = (uint64_t)DISTANCE_INFINITE << DISTANCE_RANK_FRACTION;
    } else if (distance.significand) {
        int binade = distance.exponent + 63 + DISTANCE_BIAS;
        extreme.rank = (uint64_t)binade << DISTANCE_RANK_FRACTION | distance.significand << 1 >> 12;
        extreme.index =
            ~(distance.significand << 53 | distance.tail >> 11 | (distance.tail << 53 != 0));
    }
    return extreme;
}

PORTABLE struct number difference_of_extreme(struct extreme extreme) {
    int binade = (int)(extreme.rank >> DISTANCE_RANK_FRACTION);
    if (binade == DISTANCE_INFINITE)
        return number_special(extreme.rank == RANK_OF_NAN ? NUMBER_NAN : NUMBER_INFINITE, false);
    if (!binade)
        return number_from_parts(false, 0, 0);
    struct number number = {1ULL << 63 | extreme.rank << 11 | ~extreme.index >> 53,
                            ~extreme.index << 11, binade - DISTANCE_BIAS - 63, false,
                            NUMBER_FINITE};
    return number;
}
