/* What one thread gathers for one output of a reduction on the CPU. */
#pragma once

#include "kernels/cpu/vector.h"
#include "kernels/element/reduce/extreme.h"
#include "kernels/element/reduce/totals.h"

enum { CPU_STRIP_BITS = 8, CPU_STRIP = 1 << CPU_STRIP_BITS };

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

union strip_room {
    uint8_t of_1[CPU_STRIP];
    uint16_t of_2[CPU_STRIP];
    uint32_t of_4[CPU_STRIP];
    uint64_t of_8[CPU_STRIP];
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

bool suits_sheets(const struct task *task);

/* For up to LANES neighbouring outputs, the first of whose values is element `at`. Adds up to
 * `count` values or pairs to each, for as long as they suit it, and returns how many. */
uint64_t accumulate_sheets(struct accumulator *accumulators, unsigned outputs,
                           const struct task *task, uint64_t at, uint64_t count);

/* Adds pairs of the task's two inputs that lie `inner` apart, from element `at` on. */
void accumulate_pairs(struct accumulator *accumulator, const struct task *task, uint64_t at,
                      uint64_t count);

/* A strip's later passes leave memory idle, so each asks for one that lies a little further on.
 * That may be past the array's end, which does no harm. */
PORTABLE void prefetch_after(const void *strip, unsigned bytes) {
    enum { DISTANCE = 4096 };
    for (unsigned byte = 0; byte < bytes; byte += CACHE_LINE)
        __builtin_prefetch((const char *)strip + DISTANCE + byte);
}
