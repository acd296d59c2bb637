/* The conversions whose carrier has 64 bits. */
#include <stdint.h>

typedef uint64_t cell;
typedef double real;

#include "kernels/cpu/convert/cells.h"

void convert_in_64_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome) {
    convert_cells(plan, elements, outcome);
}
