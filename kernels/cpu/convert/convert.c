/* Convert on the CPU. */
#include "kernels/cpu/convert/convert.h"
#include "kernels/cpu/streaming.h"

struct converting {
    const struct task *task;
    struct conversion plan;
};

static void convert_piece(const void *context, uint64_t begin, uint64_t end,
                          struct outcome *outcome) {
    const struct converting *converting = context;
    const struct task *task = converting->task;
    /* A widening convert loses by streaming: its stores come in bursts that hide no work. */
    bool streamed =
        worth_streaming(&task->output) && span_bytes(&task->output) <= span_bytes(&task->input);
    struct elements elements = {span_at(&task->input, begin), span_at(&task->output, begin),
                                end - begin, task->recipe.base + begin, streamed};
    convert_elements(&converting->plan, elements, outcome);
}

static void copy_piece(const void *context, uint64_t begin, uint64_t end, struct outcome *outcome) {
    const struct task *task = context;
    (void)outcome;
    memcpy((char *)task->output.address + begin, (const char *)task->input.address + begin,
           end - begin);
}

void cpu_convert(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    int from = task->input.type;
    int to = task->output.type;
    if (!task->input.count)
        return;
    if (conversion_is_copy(from, to)) {
        if (task->input.address != task->output.address)
            run_in_pieces(copy_piece, task, span_bytes(&task->input), cpu_cost(task), watcher,
                          outcome);
        return;
    }
    struct converting converting = {task, conversion_plan(from, to, &task->recipe)};
    run_in_pieces(convert_piece, &converting, task->input.count, cpu_cost(task), watcher, outcome);
    if (outcome->offenders.count)
        outcome->status = STATUS_DOES_NOT_FIT;
}
