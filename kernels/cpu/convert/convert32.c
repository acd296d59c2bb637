/* The conversions whose carrier has 32 bits. */
#include <stdint.h>

typedef uint32_t cell;
typedef float real;

#include "kernels/cpu/convert/cells.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Converts whole strips up to the first with an exceptional value, and returns their elements. */
__attribute__((target("avx2,f16c"))) static uint64_t
convert_by_f16c(const struct conversion *plan, struct elements elements, struct outcome *outcome) {
    uint64_t done = 0;
    for (; done + STRIP <= elements.count; done += STRIP) {
        const cell *source = (const cell *)elements.source + done;
        uint16_t *target = (uint16_t *)elements.target + done;
        cell flushed = 0, greatest = 0;
        prefetch((const char *)source, sizeof *source);
        prefetch((const char *)target, sizeof *target);
        FOR_STRIP(i) {
            flushed += cell_encode(plan, ENCODE_NEAREST, source[i], 0).flushed;
            greatest = cell_max(greatest, cell_magnitude(source[i]));
        }
        if (cell_encode(plan, ENCODE_NEAREST, greatest, 0).exceptional)
            break;
        outcome->tallies.flushed += flushed;
        for (unsigned i = 0; i < STRIP; i += sizeof(__m256) / sizeof *source) {
            __m256 values = _mm256_loadu_ps((const float *)source + i);
            _mm_storeu_si128((__m128i *)(target + i),
                             _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
        }
    }
    return done;
}
#endif

/* The commonest cast has an instruction of its own, on every processor with AVX2. Returns the
 * elements that are left. */
static struct elements convert_by_instruction(const struct conversion *plan,
                                              struct elements elements, struct outcome *outcome) {
#ifdef __x86_64__
    if (plan->from == TYPE_F32 && plan->to == TYPE_F16 && plan->encoder == ENCODE_NEAREST &&
        !elements.streamed && __builtin_cpu_supports("avx2")) {
        uint64_t done = convert_by_f16c(plan, elements, outcome);
        elements.source += done * sizeof(float);
        elements.target += done * sizeof(uint16_t);
        elements.count -= done;
        elements.index += done;
    }
#else
    (void)plan, (void)outcome;
#endif
    return elements;
}

void convert_in_32_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_cells(plan, convert_by_instruction(plan, elements, outcome), outcome);
}
