/* Scales one group of elements in registers. `apply` returns false for a group with a value that is
 * out of range or not finite, which the reference then does. The scale is an ordinary one. */
#pragma once

#include "kernels/cuda/convert/cells.cuh"
#include "kernels/element/scale.h"

/* Far enough from f32's limits that no step underflows or overflows where the result shows it. */
static __device__ __forceinline__ bool scale_is_ordinary(float scale) {
    return scale >= 0x1p-80F && scale <= 0x1p80F;
}

template <int type, int count> struct quantizer {
    static constexpr int width = count;
    static constexpr bool measures = true;
    using input = pack<word<type == TYPE_F32 ? 4 : 2>, width>;
    using output = pack<uint8_t, width>;
    using logic = cells_of<uint32_t>;

    static __device__ __forceinline__ float value_of(const struct conversion &to_f32,
                                                     uint32_t bits) {
        return type == TYPE_F16 ? f16_value(&to_f32, bits)
                                : f32_from_bits(type == TYPE_BF16 ? bits << 16 : bits);
    }

    /* Magnitudes order as their bits do, so only the largest need be decoded. */
    static __device__ __forceinline__ uint32_t largest(input values, uint32_t so_far) {
#pragma unroll
        for (int i = 0; i < width; i++)
            so_far = max(so_far, (uint32_t)values.at[i] << (type == TYPE_F32 ? 1 : 17));
        return so_far;
    }

    static __device__ __forceinline__ uint32_t as_magnitude(const struct conversion &to_f32,
                                                            uint32_t largest) {
        return f32_to_bits(value_of(to_f32, largest >> (type == TYPE_F32 ? 1 : 17)));
    }

    static __device__ __forceinline__ output encode(const struct conversion &from_f32,
                                                    const float (&values)[width]) {
#if __CUDA_ARCH__ >= 890
        pack<uint16_t, (width + 1) / 2> pairs;
#pragma unroll
        for (int i = 0; i < pairs.width; i++)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
                : "=h"(pairs.at[i])
                : "f"(values[(2 * i + 1) % width]), "f"(values[2 * i]));
        output results;
        memcpy(&results, &pairs, sizeof results);
        return results;
#else
        uint32_t bits[width];
#pragma unroll
        for (int i = 0; i < width; i++)
            bits[i] = logic::cell_nearest_bits(&from_f32, f32_to_bits(values[i]));
        return narrowed<1>(bits);
#endif
    }

    /* One correction by the exact remainder makes the quotient the correctly rounded one, given the
     * correctly rounded reciprocal (Markstein's division). The signs here keep -0. */
    static __device__ __forceinline__ bool apply(const struct conversion &to_f32,
                                                 const struct conversion &from_f32, input values,
                                                 float scale, float reciprocal, output *results,
                                                 unsigned *flushed) {
        float quotients[width];
        bool ordinary = true;
#pragma unroll
        for (int i = 0; i < width; i++) {
            float value = value_of(to_f32, values.at[i]);
            float estimate = value * reciprocal;
            float quotient = fmaf(-fmaf(estimate, scale, -value), reciprocal, estimate);
            quotients[i] = quotient;
            *flushed += value != 0 && fabsf(quotient) <= f32_from_bits(from_f32.target.tiny);
            ordinary &= fabsf(quotient) <= f32_from_bits(from_f32.target.largest.positive);
        }
        *results = encode(from_f32, quotients);
        return ordinary;
    }
};

/* Rounds to nearest. */
template <int type, int count> struct dequantizer {
    static constexpr int width = count;
    static constexpr bool measures = false;
    static constexpr int size = type == TYPE_F64 ? 8 : type == TYPE_F32 ? 4 : 2;
    static constexpr enum encoder encoder = type == TYPE_F16    ? ENCODE_NEAREST
                                            : type == TYPE_BF16 ? ENCODE_BF16
                                                                : ENCODE_SAME;
    using input = pack<int8_t, width>;
    using output = pack<word<size>, width>;
    using logic = cells_of<word<size == 8 ? 8 : 4>>;

    /* With its fields in f32's places, an 8-bit float is only a power of two too small. */
    static __device__ __forceinline__ bool apply(const struct conversion &to_f32,
                                                 const struct conversion &from_f32, input values,
                                                 float scale, float, output *results,
                                                 unsigned *flushed) {
        const auto &source = to_f32.source;
        uint32_t fields = 0x80000000 | 0x7f << source.shift;
        uint32_t lone_nan = source.lone_nan << 24;
        float max = f32_from_bits(source.max << source.shift);
        float power = f32_from_bits(source.rebias + f32_to_bits(1));
        typename logic::cell bits[width];
        bool ordinary = true;
#pragma unroll
        for (int i = 0; i < width; i++) {
            uint32_t small = (uint32_t)values.at[i] << source.shift & fields;
            float product = f32_from_bits(small) * power * scale;
            auto encoded = logic::cell_encode(&from_f32, encoder, logic::cell_of(product), 0);
            bits[i] = encoded.bits;
            ordinary &= fabsf(f32_from_bits(small)) <= max && small != lone_nan;
            if (type == TYPE_F16) { /* the others hold every product with an ordinary scale */
                *flushed += encoded.flushed;
                ordinary &= !encoded.exceptional;
            }
        }
        *results = narrowed<size>(bits);
        return ordinary;
    }
};
