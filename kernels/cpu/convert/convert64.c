/* The conversions whose carrier has 64 bits. */
#include <stdint.h>

typedef uint64_t cell;
typedef double real;

#define DIRECT_CONVERSIONS(X)                                                                      \
    X(8, 4, DECODE_BITS, ENCODE_NEAREST)                                                           \
    X(4, 8, DECODE_F32_PREFIX, ENCODE_SAME)

#include "kernels/cpu/convert/direct.h"

void convert_in_64_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_cells(plan, convert_directly(plan, elements, outcome), outcome);
}
