/* The convert kernels that work in cells: one for each encoder and pair of sizes that a plan can
 * have. The decoder is chosen inside, once a group. */
#pragma once

#include <type_traits>

#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/convert/edges.cuh"
#include "kernels/cuda/convert/plans.cuh"
#include "kernels/cuda/sweep.cuh"

enum { CONVERTS_IN_A_BUNDLE = 32 };

struct convert_part {
    struct sweep sweep; /* with no target in the pass that checks */
    uint64_t base;
    struct tally_scratch *scratch;
    bool checks_first;
};

struct convert_launch {
    struct conversion plan;
    struct rounding rounding;
    bundle<struct convert_part, CONVERTS_IN_A_BUNDLE> parts;
};

/* Calls work(part, place, writes, tally) for the calling block. It is compiled once for each value
 * of `writes`, since the loops have no register to spare for it. */
template <class Work>
static __device__ __forceinline__ void convert_own_part(const convert_launch &launch, Work work) {
    launch.parts.run([&](const convert_part &part, struct block_place place) INLINED {
        struct tally tally = {};
        if (part.sweep.target && !(part.checks_first && part.scratch->veto)) {
            work(part, place, true, &tally);
            tally_flush(tally, part.scratch->slots);
            return;
        }
        work(part, place, false, &tally);
        if (part.sweep.target)
            tally_flush(tally, part.scratch->slots);
        else if (tally.offending)
            part.scratch->veto = tally.first_inverted;
    });
}

struct convert_kernel {
    void (*function)(struct convert_launch);
    unsigned depth;  /* groups in a thread's round */
    unsigned rounds; /* for each block */
};

struct convert_kernel narrow_convert_kernel(const struct conversion *plan);
struct convert_kernel wide_convert_kernel(const struct conversion *plan);

using encoder_id = enum encoder; /* the keyword in a template head derails clang-format */

template <class cell, int from, int to, encoder_id encoder> struct cell_converter {
    using logic = cells_of<cell>;
    static constexpr bool wide = sizeof(cell) == 8;
    static constexpr bool any_mode = encoder == ENCODE_ANY_FLOAT || encoder == ENCODE_ANY_INTEGER;
    static constexpr bool into_integer = encoder == ENCODE_INTEGER || encoder == ENCODE_TRUNCATED ||
                                         encoder == ENCODE_ROUNDED || encoder == ENCODE_ANY_INTEGER;

    /* Those of any mode have more to compute than to wait for. */
    static constexpr int depth = !any_mode ? 4 : from == 1 && to == 1 ? 1 : 2;
    using sweeping = sweeper<from, to, depth>;
    static constexpr int width = sweeping::width;

    /* Blocks on a multiprocessor. Four would leave these too few registers. */
    static constexpr int resident = wide && from == 4 && to < 8 ? 3 : 4;

    /* Of a block. Where arithmetic is the limit, a second round shares the cost of its start. */
    static constexpr unsigned rounds = any_mode || width >= 8 || resident < 4 ? 2 : 1;

    /* Whether a plan can need this kernel. One-byte sources mostly go through a table. */
    static constexpr bool needed =
        (from == 8 || to == 8 ? wide : !wide || (from == 4 && !into_integer)) &&
        (from > 1 || to == 8 || any_mode) &&
        (encoder == ENCODE_SAME   ? to == sizeof(cell)
         : encoder == ENCODE_BF16 ? to == 2 && !wide
                                  : into_integer || to < sizeof(cell));

    static __device__ constexpr bool meets(enum decoder decoder) {
        switch (decoder) {
        case DECODE_BITS:
            return encoder == ENCODE_INTEGER || from == sizeof(cell);
        case DECODE_TRUTH:
            return from == 1 || (encoder == ENCODE_INTEGER && to == 1);
        case DECODE_INTEGER:
            return !into_integer && from < sizeof(cell);
        case DECODE_LONG:
        case DECODE_LONG_ROUNDED:
            return !into_integer && from == 8;
        case DECODE_F32_PREFIX:
            return encoder != ENCODE_INTEGER && (from == 2 || (from == 4 && to == 8));
        default:
            return encoder != ENCODE_INTEGER && from == (decoder == DECODE_F16 ? 2 : 1);
        }
    }

    static __device__ __forceinline__ uint64_t index_of(const convert_part &part, unsigned group) {
        return part.sweep.first + (uint64_t)group * width;
    }

    static __device__ __forceinline__ void draw(const conversion &plan, const convert_part &part,
                                                unsigned group, cell (&random)[width]) {
        uint64_t index = part.base + index_of(part, group);
#pragma unroll
        for (int i = 0; i < width; i++)
            random[i] = logic::cell_random(&plan, index + i);
    }

    template <enum decoder decoder>
    static __device__ __forceinline__ void
    decode(const struct conversion &plan, typename sweeping::input input,
           const cell (&random)[width], cell (&carriers)[width]) {
        if constexpr (!meets(decoder))
            __builtin_unreachable();
#pragma unroll
        for (int i = 0; i < width; i++)
            carriers[i] = logic::cell_decode(&plan, decoder, input.at[i], random[i]);
    }

    static __device__ __forceinline__ void encode(const conversion *plan, const convert_part &part,
                                                  unsigned group, const cell (&carriers)[width],
                                                  const cell (&random)[width], bool writes,
                                                  struct tally *tally) {
        cell results[width];
        bool exceptional[width];
        bool any = false;
#pragma unroll
        for (int i = 0; i < width; i++) {
            auto encoded = logic::cell_encode(plan, encoder, carriers[i], random[i]);
            results[i] = encoded.bits;
            tally->flushed += encoded.flushed;
            any |= exceptional[i] = encoded.exceptional;
        }
        if (any) {
            unsigned out_of_range = 0;
#pragma unroll
            for (int i = 0; i < width; i++) {
                cell mended = logic::cell_exception(plan, encoder, carriers[i]);
                results[i] = exceptional[i] ? mended : results[i];
                if (exceptional[i] && logic::cell_is_out_of_range(plan, carriers[i]))
                    out_of_range |= 1 << i;
            }
            tally_out_of_range(tally, plan->fails, out_of_range, index_of(part, group));
        }
        if (writes)
            pack_store(part.sweep.target, group, narrowed<to>(results));
    }

    template <class Words>
    static __device__ __forceinline__ void round(const conversion &plan, const convert_part &part,
                                                 const Words &words, unsigned group, bool writes,
                                                 struct tally *tally) {
#pragma unroll
        for (int k = 0; k < depth && group < part.sweep.groups; k++, group += SWEEP_THREADS) {
            cell random[width] = {};
            cell carriers[width];
            if ((any_mode || (from == 8 && encoder == ENCODE_SAME)) && plan.stochastic)
                draw(plan, part, group, random);
#define AS_DECODING(decoder)                                                                       \
    case decoder:                                                                                  \
        decode<decoder>(plan, bits_as<typename sweeping::input>(words[k]), random, carriers);      \
        break;
            switch (plan.decoder) { DECODERS(AS_DECODING) }
            encode(&plan, part, group, carriers, random, writes, tally);
        }
    }
};

template <class Converter>
static __global__ void __launch_bounds__(SWEEP_THREADS, Converter::resident)
    convert_in_cells(const __grid_constant__ struct convert_launch launch) {
    convert_own_part(launch, [&](auto &part, auto place, bool writes, auto *tally) INLINED {
        Converter::sweeping::for_each_round(
            part.sweep, place, [&](const auto &words, unsigned group) INLINED {
                Converter::round(launch.plan, part, words, group, writes, tally);
            });
    });
}

/* Returns choose(size), with the size as a constant. */
template <class Choose> struct convert_kernel with_size_of(int type, Choose choose) {
    unsigned size = type_size(type);
    return size == 1   ? choose(std::integral_constant<int, 1>())
           : size == 2 ? choose(std::integral_constant<int, 2>())
           : size == 4 ? choose(std::integral_constant<int, 4>())
                       : choose(std::integral_constant<int, 8>());
}

template <class Converter> struct convert_kernel kernel_of() {
    if constexpr (Converter::needed)
        return {convert_in_cells<Converter>, Converter::depth, Converter::rounds};
    else
        return {};
}

template <class cell, encoder_id encoder>
struct convert_kernel kernel_for_sizes(const struct conversion *plan) {
    return with_size_of(plan->from, [&](auto from) {
        return with_size_of(plan->to, [&](auto to) {
            return kernel_of<
                cell_converter<cell, decltype(from)::value, decltype(to)::value, encoder>>();
        });
    });
}

template <class cell> struct convert_kernel cell_kernel(const struct conversion *plan) {
#define AS_KERNEL(encoder) kernel_for_sizes<cell, encoder>,
    struct convert_kernel (*const by_encoder[])(const struct conversion *) = {ENCODERS(AS_KERNEL)};
    return by_encoder[plan->encoder](plan);
}
