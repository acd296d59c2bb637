/* The conversions whose carrier has 32 bits. */
#include <stdint.h>

typedef uint32_t lane;
typedef float real;

#include "kernels/cpu/convert/lanes.h"

void convert_in_32_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_lanes(plan, elements, outcome);
}
