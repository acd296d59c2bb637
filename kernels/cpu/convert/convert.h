/* Converts a run of elements on the calling thread, inside run_in_pieces. */
#pragma once

#include "kernels/cpu/pieces.h"
#include "kernels/element/conversion.h"

/* `target` may be `source`. */
struct elements {
    const char *source;
    char *target;
    uint64_t count;
    uint64_t index; /* the first one's, with the job's base */
    bool streamed;  /* see streaming.h */
};

void convert_in_32_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome);
void convert_in_64_bits(const struct conversion *plan, struct elements elements,
                        struct outcome *outcome);

static inline void convert_elements(const struct conversion *plan, struct elements elements,
                                    struct outcome *outcome) {
    (plan->wide ? convert_in_64_bits : convert_in_32_bits)(plan, elements, outcome);
}
