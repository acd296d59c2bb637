/* Sums of f32 and bf16, and of their squares, at a speed that ignores the values. A value's
 * exponent chooses a bin in shared memory, and its significand is added there as a small integer,
 * with no carry and no answer to wait for. Bin k counts units of 16^k, and a long significand is
 * cut into pieces for every fourth bin. A thread has a column of bins, which it shares with those
 * at its place in the other warps. */
#pragma once

#include "kernels/cuda/reduce/tiling.cuh"

enum {
    BIN_BITS = 4,
    BINS_IN_A_LIMB = LIMB_BITS / BIN_BITS,
    BIN_PIECE_BITS = 16, /* but for a square's highest, which has 18 */
    MOST_VALUES_IN_BINS = (1 << (31 - 18)) / TILE_WARPS, /* from one thread */
};

/* Squares leave out the top binade, whose scale would not be a normal f32. */
PORTABLE bool bins_can_take(int type, bool with_squares, uint64_t greatest_magnitude) {
    uint64_t binade = 1ULL << type_traits(type).fraction_bits;
    return greatest_magnitude <= type_max_bits(type) - (with_squares ? binade : 0);
}

static __device__ __forceinline__ void bin_add(int32_t *bin, unsigned piece, uint32_t amount) {
    atomicAdd((uint32_t *)bin + piece * (BIN_PIECE_BITS / BIN_BITS) * WARP, amount);
}

/* The value over the unit of the lowest exponent in its group: `group` is the high bits of its
 * exponent, in place. */
static __device__ __forceinline__ float within_group(float value, uint32_t group) {
    return value * f32_from_bits(f32_to_bits(0x1p127f) - group);
}

/* A small multiple of the last bit of `anchor`, as an integer. */
static __device__ __forceinline__ uint32_t units_of(float anchor, float plus_anchor) {
    return f32_to_bits(plus_anchor) - f32_to_bits(anchor);
}

template <int type>
static __device__ __forceinline__ void bins_add_value(int32_t *bins, float value) {
    uint32_t group = f32_to_bits(value) & 0x7e000000;
    int32_t *bin = bins + (group >> 25) * WARP;
    float scaled = within_group(value, group);
    if constexpr (type == TYPE_BF16) {
        bin_add(bin, 0, units_of(0x1.8p16f, scaled + 0x1.8p16f));
    } else {
        int32_t whole = __float2int_rn(scaled * 0x1p23f);
        bin_add(bin, 0, (uint16_t)whole);
        bin_add(bin, 1, whole >> BIN_PIECE_BITS);
    }
}

template <int type>
static __device__ __forceinline__ void bins_add_square(int32_t *bins, float value) {
    uint32_t group = f32_to_bits(value) & 0x7f000000;
    int32_t *bin = bins + (SUM_BINS + (group >> 24)) * WARP;
    float scaled = within_group(value, group);
    if constexpr (type == TYPE_BF16) {
        bin_add(bin, 0, units_of(0x1p9f, fmaf(scaled, scaled, 0x1p9f)));
    } else {
        int32_t whole = __float2int_rn(scaled * 0x1p23f);
        uint64_t square = (int64_t)whole * whole;
        bin_add(bin, 0, (uint16_t)square);
        bin_add(bin, 1, (uint32_t)square >> BIN_PIECE_BITS);
        bin_add(bin, 2, (uint32_t)(square >> 2 * BIN_PIECE_BITS));
    }
}

/* Adds an amount in the units of one of a column's bins. */
static __device__ __forceinline__ void totals_add_bin(struct totals totals, int type, unsigned bin,
                                                      int64_t amount) {
    int exponent =
        (type == TYPE_F32 ? value_exponent(TYPE_F32, 0) : value_exponent(TYPE_BF16, 0)) - 1;
    if (bin < SUM_BINS)
        limbs_add(totals.sum, amount, 64, exponent + (int)bin * BIN_BITS);
    else
        limbs_add(totals.squares, amount, 64, 2 * exponent + (int)(bin - SUM_BINS) * BIN_BITS);
}

/* Empties a column's bins into its limbs, while other threads may add to both. So many threads
 * share the work. A thread does it all when it has added MOST_VALUES_IN_BINS, so no bin overflows
 * though the threads never wait for each other. */
static __device__ __forceinline__ void bins_drain(struct totals totals, int type, unsigned thread,
                                                  unsigned threads) {
    int32_t *bins = totals.sum.first + totals_limbs(totals).count * WARP;
    unsigned count = SUM_BINS + (totals.squares.count ? SQUARE_BINS : 0);
#pragma unroll 1
    for (unsigned first = thread * BINS_IN_A_LIMB; first < count;
         first += threads * BINS_IN_A_LIMB) {
        int64_t amount = 0;
#pragma unroll
        for (unsigned k = 0; k < BINS_IN_A_LIMB; k++)
            amount += (int64_t)atomicExch(bins + (first + k) * WARP, 0) * (1 << k * BIN_BITS);
        totals_add_bin(totals, type, first, amount);
    }
}
