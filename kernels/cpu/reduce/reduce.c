/* Reductions on the CPU. Outputs are taken in groups of neighbours, whose columns share cache
 * lines. Threads take whole groups where there are many, and otherwise share each group's axis. */
#include <omp.h>

#include "kernels/cpu/pieces.h"
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/element/reduce/short_spread.h"

enum { GROUP_OUTPUTS = 32, SHORT_LENGTH = 16, PIECE_STATES = 1024, PIECES_FOR_EACH_THREAD = 4 };

struct reduction {
    const struct task *task;
    int type;
    uint64_t outputs, group_outputs;
    struct reduce_report *report;
    struct group *shared; /* the one whose axis the threads are sharing */
};

struct group {
    uint64_t number, first_output;
    unsigned count;
    struct accumulator accumulators[GROUP_OUTPUTS];
};

static void note(struct reduce_report *report, struct verdict verdict, uint64_t index) {
    if (verdict.incident == INCIDENT_NONE)
        return;
    report->counts[verdict.incident]++;
    for (int k = 0; k < CLAIMS; k++)
        report->claims[k] = higher_rank(report->claims[k], verdict_claim(verdict, index, k));
}

static void submit_report(const struct reduction *reduction, const struct reduce_report *report) {
    if (!memcmp(report, &(struct reduce_report){0}, sizeof *report))
        return;
#pragma omp critical(reduce_report)
    {
        for (int k = 0; k < INCIDENT_END; k++)
            reduction->report->counts[k] += report->counts[k];
        for (int k = 0; k < CLAIMS; k++)
            reduction->report->claims[k] =
                higher_rank(reduction->report->claims[k], report->claims[k]);
    }
}

static void group_open(struct group *group, const struct reduction *reduction, uint64_t number) {
    const struct task *task = reduction->task;
    group->number = number;
    group->first_output = number * reduction->group_outputs;
    group->count =
        (unsigned)at_most(reduction->group_outputs, reduction->outputs - group->first_output);
    for (unsigned k = 0; k < group->count; k++) {
        struct accumulator *accumulator = &group->accumulators[k];
        accumulator->extreme = extreme_none();
        accumulator->census = (struct census){0};
        accumulator->totals =
            reduce_totals_at(task, op_needs_squares(task->recipe.op), accumulator->limbs, 1, false);
        memset(accumulator->limbs, 0, totals_limbs(accumulator->totals).count * sizeof(int32_t));
    }
}

static void group_merge(struct group *into, const struct group *other) {
    for (unsigned k = 0; k < other->count; k++) {
        struct accumulator *total = &into->accumulators[k];
        const struct accumulator *part = &other->accumulators[k];
        struct limbs limbs = totals_limbs(total->totals);
        extreme_merge(&total->extreme, part->extreme);
        census_merge(&total->census, part->census);
        for (unsigned limb = 0; limb < limbs.count; limb++)
            limbs_add_at(limbs, limb, part->limbs[limb]);
    }
}

static void group_finish(struct group *group, const struct reduction *reduction,
                         struct reduce_report *report) {
    const struct task *task = reduction->task;
    for (unsigned k = 0; k < group->count; k++) {
        const struct accumulator *all = &group->accumulators[k];
        uint64_t output = group->first_output + k;
        note(report,
             op_seeks_extreme(task->recipe.op)
                 ? extreme_finish(task, reduction->type, output, all->extreme)
                 : totals_finish(task, reduction->type, output, all->totals, all->census),
             output);
    }
}

static void merge_states(struct accumulator *into, const struct reduction *reduction, uint64_t at,
                         uint64_t count, struct reduce_report *report) {
    const struct task *task = reduction->task;
    int op = task->recipe.op;
    for (; count--; at += task->recipe.inner) {
        struct state_cursor state = state_cursor_at(&task->input, op, at);
        bool sound =
            op_seeks_extreme(op)
                ? state_merge_extreme(state, op, reduction->type, &into->extreme)
                : state_merge_totals(state, op, reduction->type, into->totals, &into->census);
        if (!sound)
            note(report, verdict_of(INCIDENT_BAD_STATE, 0), at);
    }
}

PORTABLE void copy_strided(void *to, const void *from, unsigned size, uint64_t stride,
                           uint64_t count) {
#pragma GCC unroll 4
    for (uint64_t k = 0; k < count; k++)
        element_store(to, size, k, element_load(from, size, k * stride));
}

/* Adds at most a strip of values that lie `inner` apart. */
static void accumulate_column(struct accumulator *into, const struct task *task, const void *first,
                              uint64_t count, uint64_t index) {
    union strip_room column;
    uint64_t stride = task->recipe.inner;
    switch (type_size(task->input.type)) {
    case 1:
        copy_strided(column.of_1, first, 1, stride, count);
        break;
    case 2:
        copy_strided(column.of_2, first, 2, stride, count);
        break;
    case 4:
        copy_strided(column.of_4, first, 4, stride, count);
        break;
    default:
        copy_strided(column.of_8, first, 8, stride, count);
    }
    accumulate_values(into, task, &column, count, index);
}

/* Adds [begin, end) of the axis, for each output of the group. */
static void group_add(struct group *group, const struct reduction *reduction, uint64_t begin,
                      uint64_t end, struct reduce_report *report) {
    const struct task *task = reduction->task;
    const struct recipe *recipe = &task->recipe;
    uint64_t step = recipe->inner == 1 ? end - begin : CPU_STRIP;
    for (uint64_t index = begin; index < end; index += step) {
        uint64_t count = at_most(step, end - index);
        for (unsigned k = 0; k < group->count; k++) {
            struct accumulator *into = &group->accumulators[k];
            uint64_t at =
                reduce_first_element(recipe, group->first_output + k) + index * recipe->inner;
            const char *first =
                (const char *)task->input.address + at * type_size(task->input.type);
            if (recipe->flags & FLAG_FROM_STATES)
                merge_states(into, reduction, at, count, report);
            else if (op_takes_pairs(recipe->op))
                accumulate_pairs(into, task, at, count);
            else if (recipe->inner == 1)
                accumulate_values(into, task, first, count, index);
            else
                accumulate_column(into, task, first, count, index);
        }
    }
}

static void reduce_groups(const void *context, uint64_t begin, uint64_t end,
                          struct outcome *unused) {
    (void)unused;
    const struct reduction *reduction = context;
    const struct task *task = reduction->task;
    struct reduce_report report = {0};
    bool spread = spread_can_be_short(task);
    if (task->recipe.length <= SHORT_LENGTH && (spread || reduce_can_be_short(&task->recipe))) {
        uint64_t last = at_most(end * reduction->group_outputs, reduction->outputs);
        for (uint64_t output = begin * reduction->group_outputs; output < last; output++)
            note(&report,
                 spread ? reduce_short_spread(task, output) : reduce_short_axis(task, output),
                 output);
    } else {
        for (uint64_t number = begin; number < end; number++) {
            struct group group;
            group_open(&group, reduction, number);
            group_add(&group, reduction, 0, task->recipe.length, &report);
            group_finish(&group, reduction, &report);
        }
    }
    submit_report(reduction, &report);
}

static void add_to_shared_group(const void *context, uint64_t begin, uint64_t end,
                                struct outcome *unused) {
    (void)unused;
    const struct reduction *reduction = context;
    struct reduce_report report = {0};
    struct group part;
    group_open(&part, reduction, reduction->shared->number);
    group_add(&part, reduction, begin, end, &report);
#pragma omp critical(reduce_group)
    group_merge(reduction->shared, &part);
    submit_report(reduction, &report);
}

void cpu_reduce(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    const struct recipe *recipe = &task->recipe;
    if (!task->output.count)
        return;
    struct reduce_report report = {0};
    struct group shared;
    struct reduction reduction = {task,
                                  reduce_value_type(task),
                                  recipe->outer * recipe->inner,
                                  at_most(recipe->inner, GROUP_OUTPUTS),
                                  &report,
                                  &shared};
    uint64_t groups = divide_up(reduction.outputs, reduction.group_outputs);
    uint64_t piece = recipe->flags & FLAG_FROM_STATES ? PIECE_STATES : PIECE_ELEMENTS;
    uint64_t piece_length = piece / reduction.group_outputs;
    uint64_t enough_pieces =
        at_most(groups, PIECES_FOR_EACH_THREAD * (uint64_t)omp_get_max_threads());

    if (recipe->length / piece_length < enough_pieces) {
        uint64_t piece_groups = divide_up(piece_length, recipe->length + SHORT_LENGTH);
        if (!run_in_pieces(reduce_groups, &reduction, groups, piece_groups, watcher, outcome))
            return;
    } else {
        for (uint64_t number = 0; number < groups; number++) {
            group_open(&shared, &reduction, number);
            if (!run_in_pieces(add_to_shared_group, &reduction, recipe->length, piece_length,
                               watcher, outcome))
                return;
            group_finish(&shared, &reduction, &report);
        }
    }
    report_to_outcome(&report, outcome);
}
