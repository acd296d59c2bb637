/* What one thread gathers for one output of a reduction on the CPU. */
#pragma once

#include "kernels/element/reduce/extreme.h"
#include "kernels/element/reduce/totals.h"

enum { CPU_BATCH_BITS = 8, CPU_BATCH = 1 << CPU_BATCH_BITS };

union batch_room {
    uint8_t of_1[CPU_BATCH];
    uint16_t of_2[CPU_BATCH];
    uint32_t of_4[CPU_BATCH];
    uint64_t of_8[CPU_BATCH];
};

struct accumulator {
    struct extreme extreme;
    struct census census;
    struct totals totals; /* in `limbs` */
    int32_t limbs[MOST_TOTALS_LIMBS];
};

/* Adds consecutive values of the task's input type, the first of which is at `index` on the axis.
 */
void accumulate_values(struct accumulator *accumulator, const struct task *task, const void *values,
                       uint64_t count, uint64_t index);
