/* The conversions whose carrier has 32 bits. */
#include <stdint.h>

typedef uint32_t cell;
typedef float real;

#define DIRECT_CONVERSIONS(X)                                                                      \
    X(4, 2, DECODE_BITS, ENCODE_BF16)                                                              \
    X(4, 1, DECODE_BITS, ENCODE_NEAREST)                                                           \
    X(2, 1, DECODE_F32_PREFIX, ENCODE_NEAREST)                                                     \
    X(2, 4, DECODE_F32_PREFIX, ENCODE_SAME)                                                        \
    X(2, 4, DECODE_F16, ENCODE_SAME)                                                               \
    X(1, 4, DECODE_FP8, ENCODE_SAME)                                                               \
    X(1, 2, DECODE_INTEGER, ENCODE_BF16)

#include "kernels/cpu/convert/direct.h"

void convert_in_32_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_cells(plan, convert_directly(plan, elements, outcome), outcome);
}
