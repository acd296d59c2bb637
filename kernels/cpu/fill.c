/* Fill on the CPU. A fill that fails writes nothing. */
#include "kernels/element/fill.h"
#include "kernels/cpu/pieces.h"
#include "kernels/cpu/streaming.h"
#include "kernels/cpu/vector.h"

struct fill {
    const struct task *task;
    struct filling filling;
    bool writes;
};

VECTORISED static void fill_bytes(char *bytes, uint64_t count, uint64_t pattern, bool streamed) {
    const uint64_t unit[STREAMED_UNIT / sizeof pattern] = {pattern, pattern};
    uint64_t whole = count - count % STREAMED_UNIT;
    if (streamed) {
        for (uint64_t i = 0; i < whole; i += STREAMED_UNIT)
            stream_unit(bytes + i, unit);
        stream_end();
    } else {
        for (uint64_t i = 0; i < whole / sizeof pattern; i++)
            memcpy(bytes + i * sizeof pattern, &pattern, sizeof pattern);
    }
    memcpy(bytes + whole, unit, count - whole);
}

static void fill_constant(const void *context, uint64_t begin, uint64_t end,
                          struct outcome *outcome) {
    const struct fill *fill = context;
    const struct span output = fill->task->output;
    uint64_t stride = fill->task->recipe.stride;
    uint64_t bits = fill->filling.toward.bits;
    unsigned size = type_size(output.type);
    (void)outcome;
    if (stride == 1)
        fill_bytes(span_at(&output, begin), (end - begin) * size, fill_pattern(bits, output.type),
                   worth_streaming(&output));
    else
        for (uint64_t i = begin; i < end; i++)
            element_store(output.address, size, i * stride, bits);
}

static void fill_varying(const void *context, uint64_t begin, uint64_t end,
                         struct outcome *outcome) {
    const struct fill fill = *(const struct fill *)context;
    const struct task task = *fill.task;
    unsigned size = type_size(task.output.type);
    struct outcome found = {0};
    for (uint64_t i = begin; i < end; i++) {
        struct rounded element = fill_element(&fill.filling, &task.recipe, i);
        outcome_note(&found, element.event, task.recipe.base + i, 0, TYPE_NONE);
        if (fill.writes)
            element_store(task.output.address, size, i * task.recipe.stride, element.bits);
    }
    *outcome = found;
}

void cpu_fill(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    struct fill fill = {task, fill_plan(task), false};
    uint64_t count = fill_count(task), cost = cpu_cost(task);
    if (!fill.filling.varies) {
        if (fill_settle(task, fill.filling.toward.event, outcome))
            run_in_pieces(fill_constant, &fill, count, cost, watcher, outcome);
        return;
    }
    if (fill.filling.away.event == EVENT_OVERFLOW) {
        if (!run_in_pieces(fill_varying, &fill, count, cost, watcher, outcome))
            return;
        if (outcome->offenders.count) {
            fill_fail(task, outcome);
            return;
        }
        *outcome = (struct outcome){0};
    }
    fill.writes = true;
    run_in_pieces(fill_varying, &fill, count, cost, watcher, outcome);
}
