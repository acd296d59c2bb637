/* An add of wide rows of floats needs no slots. The picks of one row of the target are listed
 * together, as a group, and each column of a group is one short sum. */
#pragma once

#include "kernels/element/exact_add.h"
#include "kernels/element/update.h"

enum { NARROWEST_GROUPED_ROW = 16 };

PORTABLE bool rows_can_be_grouped(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    uint64_t picks = atomic_pick_count(task);
    return recipe->op == OP_ADD && recipe->inner >= NARROWEST_GROUPED_ROW &&
           recipe->inner <= INT32_MAX && recipe->round == ROUND_NEAREST &&
           task->fetch.memory == MEMORY_NONE && type_is_float(task->output.type) &&
           type_is_float(task->input.type) && type_size(task->input.type) > 1 &&
           task->input.memory != MEMORY_SCALAR && !values_may_be_skipped(task) && picks &&
           picks <= INT32_MAX;
}

/* For a column whose short sum did not serve. It reads the group's values again. */
PORTABLE_CALL struct finished finish_long_column(const struct task *task, const uint32_t *picks,
                                                 uint32_t count, uint64_t column, uint64_t element,
                                                 uint64_t old, uint64_t remainder) {
    struct long_sum sum = {{0}, 0};
    for (uint32_t k = 0; k < count; k++)
        long_sum_add_value(&sum, task->input.type,
                           span_element(&task->input, picks[k] * task->recipe.inner + column));
    return long_sum_finish(task, &sum, element, old, remainder);
}
