/* Chooses the form of a large task's slots, and folds its updates the quickest way that suits. */
#include "kernels/cuda/atomic/folders.cuh"

/* f32 holds a sum of f16 values better than f16 would; bf16 would lose its subnormals in it. */
static struct slot_form choose_form(struct scatter *scatter) {
    const struct task *task = &scatter->task;
    if (adds_as_hardware(task) && (task->output.type == TYPE_F32 || task->output.type == TYPE_F16))
        return {FOLD_FLOAT, sizeof(float), {0, 1}};
    return slot_form_of(task, values_need_survey(task) ? scatter_survey(scatter) : extremes{});
}

void scatter_fold(struct scatter *scatter) {
    uint64_t count = scatter->changes.count;
    if (!count)
        return;
    struct pass pass = {scatter->task, scatter->listed, scatter->changes, choose_form(scatter),
                        scatter->report};
    pass.index_limit = pass.listed.type == TYPE_I32 ? std::min<uint64_t>(count, 1U << 31) : count;
    pass.checks_indices = scatter->unchecked;
    pass.same_values =
        pass.task.input.memory == MEMORY_SCALAR && pass.task.recipe.op != OP_EXCHANGE;
    pass.blind = pass.form.fold == FOLD_DIGITS && adds_blindly(pass.task);
    fold_in_buckets(scatter, &pass);
    if (pass.first < count)
        fold_by_atomics(scatter, &pass);
}
