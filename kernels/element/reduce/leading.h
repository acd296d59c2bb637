/* The leading 256 bits of an exact number, and whether anything follows them. That is enough to
 * divide by two counts, take a root, and still round as if every bit had been kept. */
#pragma once

#include <math.h>

#include "kernels/element/reduce/limbs.h"

enum { LEADING_LIMBS = 8 };

/* The magnitude is (high * 2^128 + low) * 2^exponent, and less than one unit more if inexact. */
struct leading {
    __uint128_t high, low;
    int exponent;
    bool negative, inexact;
};

PORTABLE struct leading leading_of_limbs(struct limbs limbs) {
    int top = limbs_highest_below(limbs, (int)limbs.count);
    int bottom = top + 1 - LEADING_LIMBS;
    int64_t sign = limb_or_zero(limbs, top) < 0 ? -1 : 1;
    int64_t following = sign * limb_or_zero(limbs, limbs_highest_below(limbs, bottom));
    struct leading x = {0, 0, limbs.exponent + bottom * LIMB_BITS, sign < 0, following != 0};
    int64_t carry = following < 0 ? -1 : 0;
    for (int k = 0; k < LEADING_LIMBS; k++) {
        carry += sign * limb_or_zero(limbs, bottom + k);
        x.low = x.low >> LIMB_BITS | x.high << (128 - LIMB_BITS);
        x.high = x.high >> LIMB_BITS | (__uint128_t)(uint32_t)carry << (128 - LIMB_BITS);
        carry >>= LIMB_BITS;
    }
    return x;
}

/* For a shift of 1 to 127 bits. */
PORTABLE struct leading leading_shift_up(struct leading x, int shift) {
    x.high = x.high << shift | x.low >> (128 - shift);
    x.low <<= shift;
    x.exponent -= shift;
    return x;
}

/* Sets the top bit, unless the number is zero. */
PORTABLE struct leading leading_normalize(struct leading x) {
    while (!(x.high >> 64) && (x.high || x.low))
        x = leading_shift_up(x, 64);
    int shift = x.high ? leading_zeros((uint64_t)(x.high >> 64)) : 0;
    return shift ? leading_shift_up(x, shift) : x;
}

/* Long division by a count below 2^63: the dividend's limbs leave at the top as the quotient's
 * enter at the bottom. Each is estimated in f64, and is at most one out. */
PORTABLE_CALL struct leading leading_divide(struct leading x, uint64_t divisor) {
    double inverse = 1 / (double)divisor;
    int64_t remainder = 0;
    for (int k = 0; k < LEADING_LIMBS; k++) {
        uint32_t next = (uint32_t)(x.high >> (128 - LIMB_BITS));
        uint64_t limb = (uint64_t)(int64_t)(((double)remainder * 0x1p32 + next) * inverse);
        remainder = (int64_t)(((uint64_t)remainder << LIMB_BITS | next) - limb * divisor);
        int correction = remainder < 0 ? -1 : remainder >= (int64_t)divisor;
        remainder -= correction * (int64_t)divisor;
        x = leading_shift_up(x, LIMB_BITS);
        x.low |= (uint32_t)(limb + (uint64_t)correction);
    }
    x.exponent += LEADING_LIMBS * LIMB_BITS;
    x.inexact |= remainder != 0;
    return x;
}

PORTABLE struct number leading_to_number(struct leading x) {
    x = leading_normalize(x);
    struct number number = {(uint64_t)(x.high >> 64), (uint64_t)x.high | (x.low || x.inexact),
                            x.exponent + 192, x.negative, NUMBER_FINITE};
    return number;
}

/* The whole part of the root of a number of 127 or 128 bits. */
PORTABLE uint64_t whole_square_root(__uint128_t square) {
    double estimate = sqrt((double)(uint64_t)(square >> 64));
    uint64_t root = (uint64_t)(estimate * (0x1p32 - 0x1p-18)); /* just too small */
    double shortfall = (double)(uint64_t)((square - (__uint128_t)root * root) >> 32);
    root += (uint64_t)(shortfall / (2 * estimate)) - 1;
    while (root != UINT64_MAX && (__uint128_t)(root + 1) * (root + 1) <= square)
        root++;
    return root;
}

/* To 64 bits, and whether more follow. */
PORTABLE struct number leading_square_root(struct leading x) {
    x = leading_normalize(x);
    if (!x.high)
        return number_from_parts(false, 0, 0);
    int odd = x.exponent & 1;
    uint64_t root = whole_square_root(x.high >> odd);
    bool inexact = x.inexact || x.low || ((__uint128_t)root * root) << odd != x.high;
    struct number number = {root, inexact, (x.exponent + odd + 128) / 2, false, NUMBER_FINITE};
    return number;
}
