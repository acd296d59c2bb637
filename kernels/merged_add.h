/* Makes one atomic task of many small adds into one target, on the host.
 *
 * The task stands for its parts only if running them one by one would have failed none and counted
 * nothing as flushed. So it takes only updates without a fault, whose values are finite, whole
 * multiples of the target's least value, and together within a quarter of its range; and it has a
 * ceiling of half that range. No total can then have been out of range on its way. */
#pragma once

#include "kernels/task.h"

struct merged_add {
    struct task task;   /* whose index and input grow */
    uint32_t *elements; /* pinned, as are the values */
    uint64_t *values;
    uint64_t most_updates;
    double magnitudes; /* no less than the sum of the values' */
};

/* Whether a task is of the kind that can be a part, if its target keeps exact totals. */
bool merged_add_suits(const struct task *part);

/* Empties it, for the target of this part. */
void merged_add_start(struct merged_add *merged, const struct task *part);

bool merged_add_needs_alignment(const struct task *part);

/* Takes a part whose operands no client can change, or returns false and changes nothing. */
bool merged_add_take(struct merged_add *merged, const struct task *part, uint64_t *left_out);
