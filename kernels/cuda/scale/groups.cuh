/* Scales one group of elements in registers. `apply` returns false for a group with a value that is
 * out of range or not finite, which the reference then does. The scale is an ordinary one. */
#pragma once

#include "kernels/cuda/convert/cells.cuh"
#include "kernels/element/scale.h"

/* Far enough from f32's limits that no step underflows or overflows where the result shows it. */
static __device__ __forceinline__ bool scale_is_ordinary(float scale) {
    return scale >= 0x1p-80F && scale <= 0x1p80F;
}

/* So many bytes in 32-bit words. Narrower units would be taken apart and put together again. */
template <int bytes> using words = pack<word<(bytes < 4 ? bytes : 4)>, (bytes + 3) / 4>;

template <int type, int count> struct quantizer {
    static constexpr int width = count;
    static constexpr bool measures = true;
    using input = words<(type == TYPE_F32 ? 4 : 2) * width>;
    using output = words<width>;
    using logic = cells_of<uint32_t>;

    static __device__ __forceinline__ float value_at(const struct conversion &to_f32, input values,
                                                     int i) {
        if (type == TYPE_F32)
            return f32_from_bits(values.at[i]);
        uint32_t pair = values.at[i / 2];
        return type == TYPE_F16 ? f16_value(&to_f32, pair >> i % 2 * 16)
                                : f32_from_bits(i % 2 ? pair & 0xffff0000 : pair << 16);
    }

    /* The bits of the largest magnitude, as f32. Magnitudes order as their bits do, so only that
     * one need be decoded. */
    template <int held>
    static __device__ __forceinline__ uint32_t largest(const struct conversion &to_f32,
                                                       const input (&groups)[held]) {
        uint32_t top = 0;
#pragma unroll
        for (int i = 0; i < held * input::width; i++) {
            uint32_t bits = groups[i / input::width].at[i % input::width];
            top = type == TYPE_F32 ? max(top, bits & F32_MAGNITUDE)
                  : width == 1     ? max(top, bits & 0x7fff)
                                   : __vmaxu2(top, bits & 0x7fff7fff);
        }
        input first = {};
        first.at[0] = type == TYPE_F32 ? top : max(top >> 16, top & 0xffff);
        return f32_to_bits(value_at(to_f32, first, 0));
    }

    static __device__ __forceinline__ output encode(const struct conversion &from_f32,
                                                    const float (&values)[width]) {
#if __CUDA_ARCH__ >= 900 /* Ada has the instruction too, but CUDA 12.0 refuses it there */
        output results;
#pragma unroll
        for (int i = 0; i < width; i += 4) {
            uint32_t codes;
            asm("{ .reg .b16 low, high;"
                "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
                "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;"
                "mov.b32 %0, {low, high}; }"
                : "=r"(codes)
                : "f"(values[i]), "f"(values[(i + 1) % width]), "f"(values[(i + 2) % width]),
                  "f"(values[(i + 3) % width]));
            results.at[i / 4] = codes;
        }
        return results;
#else
        uint32_t bits[width];
#pragma unroll
        for (int i = 0; i < width; i++)
            bits[i] = logic::cell_nearest_bits(&from_f32, f32_to_bits(values[i]));
        return bits_as<output>(narrowed<1>(bits));
#endif
    }

    /* One correction by the exact remainder makes the quotient the correctly rounded one, given the
     * correctly rounded reciprocal (Markstein's division). The signs here keep -0. */
    static __device__ __forceinline__ bool apply(const struct conversion &to_f32,
                                                 const struct conversion &from_f32, input values,
                                                 float scale, float reciprocal, output *results,
                                                 unsigned *flushed) {
        const float tiny = f32_from_bits(from_f32.target.tiny);
        float quotients[width];
        bool ordinary = true, has_zero_code = false;
#pragma unroll
        for (int i = 0; i < width; i++) {
            float value = value_at(to_f32, values, i);
            float estimate = value * reciprocal;
            float quotient = fmaf(-fmaf(estimate, scale, -value), reciprocal, estimate);
            quotients[i] = quotient;
            has_zero_code |= fabsf(quotient) <= tiny;
            ordinary &= fabsf(quotient) <= f32_from_bits(from_f32.target.largest.positive);
        }
        *results = encode(from_f32, quotients);
        /* To count takes several instructions a value, so the usual group skips it. */
        if (width == 1 || __builtin_expect(has_zero_code, false)) {
#pragma unroll
            for (int i = 0; i < width; i++)
                *flushed += value_at(to_f32, values, i) != 0 && fabsf(quotients[i]) <= tiny;
        }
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
