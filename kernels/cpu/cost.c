/* How long the CPU's kernels take, roughly. Sums of widely spread values can take ten times as
 * long. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/element/conversion.h"

/* In a nanosecond. What a reduction reads has often just been written by another core. */
enum { BYTES_MOVED = 16, BYTES_REDUCED = 8 };

static uint64_t convert_cost(const struct task *task) {
    uint64_t moving = (span_bytes(&task->input) + span_bytes(&task->output)) / BYTES_MOVED;
    bool copy = conversion_is_copy(task->input.type, task->output.type);
    return 200 + (copy ? moving : GREATER(moving, task->output.count / 2));
}

static uint64_t fill_cost(const struct task *task) {
    uint64_t outputs = task->output.count;
    if (task->recipe.round == ROUND_STOCHASTIC)
        return 100 + 2 * outputs;
    return 100 + (task->recipe.stride > 1 ? outputs / 4 : span_bytes(&task->output) / BYTES_MOVED);
}

static uint64_t reduce_cost(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    uint64_t reading = (span_bytes(&task->input) + span_bytes(&task->aux)) / BYTES_REDUCED;
    uint64_t adding = task->input.count + 2 * task->aux.count;
    if (recipe->flags & FLAG_FROM_STATES)
        adding = task->input.count / sizeof(int32_t); /* a limb at a time */
    else if (suits_sheets(task))
        adding = op_needs_squares(recipe->op) ? task->input.count : 0;
    else if (op_seeks_extreme(recipe->op) && !op_takes_pairs(recipe->op) && recipe->inner == 1)
        adding = 0;
    return 400 + GREATER(reading, adding) + 100 * recipe->outer * recipe->inner;
}

/* Operands that are in memory are far too small for these products to overflow. */
uint64_t cpu_cost(const struct task *task) {
    uint64_t inputs = task->input.count, outputs = task->output.count;
    switch (task->recipe.kind) {
    case KIND_CONVERT:
        return convert_cost(task);
    case KIND_FILL:
        return fill_cost(task);
    case KIND_REDUCE:
        return reduce_cost(task);
    case KIND_ATOMIC:
        return 500 + 2 * (inputs + task->index.count * row_width(&task->recipe)) + outputs / 16;
    default:
        return 400 + inputs * (task->recipe.format ? 4 : 1) + 20 * task->aux.count;
    }
}
