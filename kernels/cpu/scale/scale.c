#include "kernels/cpu/scale/scale.h"

#include "kernels/element/scale.h"

void cpu_scale(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    if (!task->input.count)
        return;
    (task->recipe.format == FORMAT_FP8 ? scale_tiles : scale_blocks)(task, watcher, outcome);
    const struct offenders *found = &outcome->offenders;
    if (found->count)
        scale_fail(task, scaled_as(found->first_bits, EVENT_OVERFLOW, found->first_type), outcome);
}
