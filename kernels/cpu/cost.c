/* How long the CPU's kernels take, roughly. Sums of widely spread values can take ten times as
 * long. */
#include "kernels/cpu/cpu.h"

static bool is_quick_sum(const struct task *task) {
    return task->recipe.op == OP_SUM && task->recipe.inner == 1 && task->input.type == TYPE_F32;
}

/* Operands that are in memory are far too small for these products to overflow. */
uint64_t cpu_cost(const struct task *task) {
    uint64_t inputs = task->input.count, outputs = task->output.count;
    switch (task->recipe.kind) {
    case KIND_CONVERT:
        return 200 + outputs / 2;
    case KIND_FILL:
        return 100 + (task->recipe.round == ROUND_STOCHASTIC ? outputs * 2 : outputs / 4);
    case KIND_REDUCE:
        return 400 + (is_quick_sum(task) ? inputs / 2 : inputs) + 2 * task->aux.count +
               100 * task->recipe.outer * task->recipe.inner;
    case KIND_ATOMIC:
        return 3000 + 8 * (inputs + task->index.count * row_width(&task->recipe)) + outputs / 16;
    default:
        return 400 + inputs * (task->recipe.format ? 4 : 1) + 20 * task->aux.count;
    }
}
