/* Chooses the form of a large task's slots, and folds its updates the quickest way that suits. */
#include "kernels/cuda/atomic/passes.cuh"

/* f32 holds a sum of f16 values better than f16 would; bf16 would lose its subnormals in it. */
static struct slot_form choose_form(struct scatter *scatter, const struct pass &pass) {
    const struct task *task = &scatter->task;
    if (adds_as_hardware(task) && (task->output.type == TYPE_F32 || task->output.type == TYPE_F16))
        return {FOLD_FLOAT, sizeof(float), {0, 1}};
    return pass_form(pass, values_need_survey(task) ? scatter_survey(scatter) : extremes{});
}

void scatter_fold(struct scatter *scatter) {
    if (!scatter->changes.count)
        return;
    struct pass pass = {scatter->task, scatter->listed, scatter->changes, {}, scatter->report};
    pass_open(&pass, scatter->unchecked);
    pass.form = choose_form(scatter, pass);
    fold_in_buckets(scatter, &pass);
    if (pass.first < pass.changes.count)
        fold_by_atomics(scatter, &pass);
}
