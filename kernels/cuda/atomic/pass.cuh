/* What a kernel knows of an atomic task while it folds updates into some of its slots. */
#pragma once

#include "kernels/cuda/atomic/device.cuh"

enum { LOADS_AT_ONCE = 4 }; /* in a thread: enough to keep memory busy */

static const unsigned NO_SLOT = ~0U;

/* One pass, over the `width` slots from `first`. */
struct pass {
    struct task task;
    struct span listed;
    struct changes changes;
    struct slot_form form;
    struct report *report;
    uint64_t first, width;
    uint64_t index_limit; /* the number of slots, or less where that makes an i32 negative */
    bool checks_indices, same_values, blind;
    bool counts_points; /* `listed` has points; see points.cuh */
};

/* Whether a task's sums need neither carries nor marks, which an integer's sum of zero can do
 * without. Its atomics then return nothing, and no thread waits for one. */
PORTABLE bool adds_blindly(const struct task &task) {
    return fold_of(&task) == FOLD_DIGITS &&
           (task.input.type == TYPE_I32 || task.input.type == TYPE_I64) &&
           task.output.type == task.input.type && !task.ceiling &&
           atomic_update_count(&task) < 1U << 31;
}

/* For a pass that has its task, its list and its changes. */
PORTABLE void pass_open(struct pass *pass, bool checks_indices) {
    uint64_t count = pass->changes.count;
    pass->first = 0;
    pass->index_limit = pass->listed.type == TYPE_I32 ? at_most(count, 1U << 31) : count;
    pass->checks_indices = checks_indices;
    pass->same_values =
        pass->task.input.memory == MEMORY_SCALAR && pass->task.recipe.op != OP_EXCHANGE;
    pass->blind = adds_blindly(pass->task);
}

PORTABLE bool pass_sums_i32(const struct pass &pass) {
    return pass.blind && pass.task.output.type == TYPE_I32;
}

/* `extremes` are as for slot_form_of. */
PORTABLE struct slot_form pass_form(const struct pass &pass, struct extremes extremes) {
    if (pass_sums_i32(pass) || pass.counts_points)
        return {FOLD_SUM, sizeof(wide), {0, 1}};
    return slot_form_of(&pass.task, extremes);
}
