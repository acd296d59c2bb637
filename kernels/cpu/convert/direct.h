/* The commonest conversions, each in one loop that keeps its values in registers. The loops stop at
 * an exceptional value, and leave the rest to the steps of cells.h.
 *
 * This is a template. DIRECT_CONVERSIONS(X) lists the sizes of source and target, the decoder and
 * the encoder. The sizes differ, so the source is still there if the steps need it. */
#include "kernels/cpu/convert/cells.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BLOCK = 8 * STRIP };

struct route {
    unsigned from, to;
    enum decoder decoder;
    enum encoder encoder;
    /* Writes a cache line of the target, and leaves the encoder only its checks. May be NULL. */
    void (*write_line)(const char *source, char *target);
};

/* Of whole strips. False if a value is exceptional, and then it has counted nothing. */
PORTABLE bool convert_block(const struct conversion *plan, struct route route,
                            const char *restrict source, char *restrict target, unsigned count,
                            struct outcome *outcome) {
    bool is_own_carrier = route.decoder == DECODE_BITS && route.from == sizeof(cell);
    unsigned lanes = CACHE_LINE / (route.from < route.to ? route.from : route.to);
    cell flushed[CACHE_LINE], greatest[CACHE_LINE];
    for (unsigned k = 0; k < lanes; k++)
        flushed[k] = greatest[k] = 0;
    for (; count; count -= lanes, source += lanes * route.from, target += lanes * route.to) {
        prefetch(source, route.from, lanes);
        prefetch(target, route.to, lanes);
        if (route.write_line)
            route.write_line(source, target);
#pragma omp simd
        for (unsigned k = 0; k < lanes; k++) {
            cell bits = (cell)element_load(source, route.from, k);
            cell carrier = is_own_carrier ? bits : cell_decode(plan, route.decoder, bits, 0);
            struct encoded encoded = cell_encode(plan, route.encoder, carrier, 0);
            if (route.encoder == ENCODE_NEAREST && route.to == sizeof(float))
                encoded.bits = f32_to_bits((float)cell_value(carrier));
            if (!route.write_line)
                element_store(target, route.to, k, encoded.bits);
            flushed[k] += encoded.flushed;
            greatest[k] = cell_max(greatest[k], cell_magnitude(carrier));
        }
    }
    if (route.decoder == DECODE_INTEGER && route.encoder == ENCODE_BF16) /* all fit */
        return true;
    cell all_flushed = 0, top = 0;
#pragma omp simd reduction(+ : all_flushed) reduction(max : top)
    for (unsigned k = 0; k < lanes; k++) {
        all_flushed += flushed[k];
        top = cell_max(top, greatest[k]);
    }
    if (cell_encode(plan, route.encoder, top, 0).exceptional)
        return false;
    outcome->tallies.flushed += all_flushed;
    return true;
}

#ifdef __x86_64__
/* The commonest cast, f32 to f16, has an instruction that the compiler does not use by itself. */
#define WITH_AVX2 __attribute__((target("avx2,f16c")))
#define WITH_AVX512 __attribute__((target("avx512f")))

WITH_AVX2 PORTABLE void write_f16_line_avx2(const char *source, char *target) {
    for (unsigned k = 0; k < CACHE_LINE / sizeof(__m128i); k++) {
        __m256 values = _mm256_loadu_ps((const float *)(source + k * sizeof values));
        _mm_storeu_si128((__m128i *)target + k, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
}

WITH_AVX512 PORTABLE void write_f16_line_avx512(const char *source, char *target) {
    for (unsigned k = 0; k < CACHE_LINE / sizeof(__m256i); k++) {
        __m512 values = _mm512_loadu_ps(source + k * sizeof values);
        _mm256_storeu_si256((__m256i *)target + k,
                            _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
}

WITH_AVX2 static bool f16_block_avx2(const struct conversion *plan, const char *source,
                                     char *target, unsigned count, struct outcome *outcome) {
    struct route route = {4, 2, DECODE_BITS, ENCODE_NEAREST, write_f16_line_avx2};
    return convert_block(plan, route, source, target, count, outcome);
}

WITH_AVX512 static bool f16_block_avx512(const struct conversion *plan, const char *source,
                                         char *target, unsigned count, struct outcome *outcome) {
    struct route route = {4, 2, DECODE_BITS, ENCODE_NEAREST, write_f16_line_avx512};
    return convert_block(plan, route, source, target, count, outcome);
}
#endif

/* Also false if the plan has no such loop. */
PORTABLE bool convert_any_block(const struct conversion *plan, const char *source, char *target,
                                unsigned count, struct outcome *outcome) {
#ifdef __x86_64__
    if (CELL_BITS == 32 && plan->from == TYPE_F32 && plan->to == TYPE_F16 &&
        plan->encoder == ENCODE_NEAREST && __builtin_cpu_supports("avx2"))
        return __builtin_cpu_supports("avx512f")
                   ? f16_block_avx512(plan, source, target, count, outcome)
                   : f16_block_avx2(plan, source, target, count, outcome);
#endif
#define AS_BLOCK(FROM, TO, DECODER, ENCODER)                                                       \
    if (type_size(plan->from) == (FROM) && type_size(plan->to) == (TO) &&                          \
        plan->decoder == (DECODER) && plan->encoder == (ENCODER))                                  \
        return convert_block(plan, (struct route){FROM, TO, DECODER, ENCODER, NULL}, source,       \
                             target, count, outcome);
    DIRECT_CONVERSIONS(AS_BLOCK)
    return false;
}

/* Returns how many elements it converted. */
VECTORISED static uint64_t convert_blocks(const struct conversion *shared_plan,
                                          struct elements elements, struct outcome *outcome) {
    const struct conversion plan = *shared_plan; /* which no store can be thought to change */
    uint64_t whole = elements.count - elements.count % STRIP, done = 0;
    for (unsigned count; (count = (unsigned)at_most(whole - done, BLOCK)); done += count)
        if (!convert_any_block(&plan, elements.source + done * type_size(plan.from),
                               elements.target + done * type_size(plan.to), count, outcome))
            break;
    return done;
}

/* Returns the elements that are left. Those to be streamed wait for memory either way. */
static struct elements convert_directly(const struct conversion *plan, struct elements elements,
                                        struct outcome *outcome) {
    if (elements.streamed || elements.count < STRIP)
        return elements;
    uint64_t done = convert_blocks(plan, elements, outcome);
    elements.source += done * type_size(plan->from);
    elements.target += done * type_size(plan->to);
    elements.count -= done;
    elements.index += done;
    return elements;
}
