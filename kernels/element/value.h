/* What the jobs need to know of one element, read straight from its bits. */
#pragma once

#include "kernels/element/native.h"
#include "proto/number.h"

/* For portable logic that is too large, or too seldom run, to copy into each caller. */
#ifdef __CUDACC__
#define PORTABLE_CALL static __host__ __device__ __noinline__ __attribute__((unused))
#else
#define PORTABLE_CALL static __attribute__((noinline, unused))
#endif

PORTABLE bool value_is_negative(int type, uint64_t bits) {
    return (type_is_float(type) || type_is_signed_integer(type)) && (bits & type_sign_bit(type));
}

/* A float without its sign, or the absolute value of an integer. */
PORTABLE uint64_t value_magnitude(int type, uint64_t bits) {
    if (type_is_float(type))
        return bits & (type_sign_bit(type) - 1);
    if (type == TYPE_BOOL)
        return bits != 0;
    return value_is_negative(type, bits) ? (0 - bits) & type_mask(type) : bits;
}

PORTABLE bool value_is_finite(int type, uint64_t bits) {
    if (type_traits(type).family == FAMILY_FNUZ)
        return bits != type_nan_bits(type);
    return !type_is_float(type) || value_magnitude(type, bits) <= type_max_bits(type);
}

/* The bits of a float's infinity, or of its largest value if it has none. */
PORTABLE uint64_t value_greatest(int type) {
    return type_max_bits(type) + (type_traits(type).family == FAMILY_IEEE);
}

PORTABLE bool value_is_nan(int type, uint64_t bits) {
    if (type_traits(type).family == FAMILY_IEEE)
        return value_magnitude(type, bits) > value_greatest(type);
    return !value_is_finite(type, bits);
}

/* A finite value is value_significand * 2^value_exponent, apart from its sign. */
PORTABLE int value_exponent(int type, uint64_t bits) {
    struct type_traits traits = type_traits(type);
    if (!type_is_float(type))
        return 0;
    int binade = (int)(value_magnitude(type, bits) >> traits.fraction_bits);
    return (binade ? binade : 1) - traits.bias - traits.fraction_bits;
}

PORTABLE uint64_t value_significand(int type, uint64_t bits) {
    uint64_t magnitude = value_magnitude(type, bits);
    uint64_t implicit_one = 1ULL << type_traits(type).fraction_bits;
    if (!type_is_float(type) || magnitude < implicit_one)
        return magnitude;
    return (magnitude & (implicit_one - 1)) | implicit_one;
}

/* The value is below 2^value_ceiling in magnitude. */
PORTABLE int value_ceiling(int type, uint64_t bits) {
    if (!type_is_float(type))
        return 8 * (int)type_size(type);
    return value_exponent(type, bits) + type_traits(type).fraction_bits + 1;
}

/* For any integer type but u64. */
PORTABLE int64_t value_as_integer(int type, uint64_t bits) {
    switch (type) {
    case TYPE_I8:
        return (int8_t)bits;
    case TYPE_I16:
        return (int16_t)bits;
    case TYPE_I32:
        return (int32_t)bits;
    case TYPE_BOOL:
        return bits != 0;
    default:
        return (int64_t)bits;
    }
}

/* Of a 64-bit integer, whose low half then counts as unsigned. */
PORTABLE int64_t value_high_half(int type, uint64_t bits) {
    return type == TYPE_I64 ? (int64_t)bits >> 32 : (int64_t)(bits >> 32);
}

/* For a finite value of a float type. */
PORTABLE double value_as_double(int type, uint64_t bits) {
    struct type_traits traits = type_traits(type);
    if (type == TYPE_F64)
        return f64_from_bits(bits);
    uint32_t at_top = (uint32_t)bits << (32 - 8 * traits.bytes);
    if (type == TYPE_F32 || type == TYPE_BF16)
        return f32_from_bits(at_top);
    /* With its fields moved to where f64 has them, the value lacks only f64's larger bias. */
    int missing_exponent_bits = 11 - (8 * traits.bytes - 1 - traits.fraction_bits);
    uint32_t fields = 0x80000000U | 0x7fffffffU >> missing_exponent_bits;
    uint32_t high = (uint32_t)((int32_t)at_top >> missing_exponent_bits) & fields;
    return f64_from_bits((uint64_t)high << 32) * f64_power_of_two(1023 - traits.bias);
}

PORTABLE bool op_seeks_least(int op) { return op == OP_MIN || op == OP_ARGMIN; }

/* Orders all values but NaN so that the one which `op` seeks ranks highest; -0 is below +0. */
PORTABLE uint64_t value_rank(int type, int op, uint64_t bits) {
    if (op == OP_ABSMAX)
        return value_magnitude(type, bits);
    uint64_t ascending = type == TYPE_BOOL ? bits != 0 : bits;
    if (type_is_float(type)) /* without a branch, as signs cannot be predicted */
        ascending ^= (0 - (bits >> (8 * type_size(type) - 1))) & (type_sign_bit(type) - 1);
    if (type_is_float(type) || type_is_signed_integer(type))
        ascending ^= type_sign_bit(type);
    return op_seeks_least(op) ? ascending ^ type_mask(type) : ascending;
}

/* The bits that have this rank; for absmax, their magnitude. */
PORTABLE uint64_t value_of_rank(int type, int op, uint64_t rank) {
    uint64_t ascending = op_seeks_least(op) ? rank ^ type_mask(type) : rank;
    if (op == OP_ABSMAX || !(type_is_float(type) || type_is_signed_integer(type)))
        return ascending;
    bool negative_float = type_is_float(type) && !(ascending & type_sign_bit(type));
    return ascending ^ (negative_float ? type_mask(type) : type_sign_bit(type));
}
