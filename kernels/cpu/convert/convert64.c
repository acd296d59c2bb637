/* The conversions whose carrier has 64 bits. */
#include <stdint.h>

typedef uint64_t lane;
typedef double real;

#include "kernels/cpu/convert/lanes.h"

void convert_in_64_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_lanes(plan, elements, outcome);
}
