/* Reductions on the CPU. Outputs are taken in groups of neighbours, whose columns share cache
 * lines. Threads take whole groups where there are many, and otherwise share each group's axis. */
#include <omp.h>
#include <stdlib.h>

#include "kernels/cpu/pieces.h"
#include "kernels/cpu/reduce/lanes.h"
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/element/reduce/short_spread.h"

enum { GROUP_OUTPUTS = LANES, SHORT_LENGTH = 16, GROUPS_FOR_EACH_THREAD = 4 };
enum { FEWEST_FOR_SHEETS = 4 * LANES }; /* values in a group */

/* Its outputs have the same index on the outer axis. */
struct group {
    uint64_t first_output;
    unsigned count;
    struct accumulator *accumulators;
};

struct reduction {
    const struct task *task;
    int type;
    uint64_t groups_across; /* the inner axis */
    struct reduce_report *report;
    struct group shared; /* the one whose axis the threads share, with accumulators for each */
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

static uint64_t first_output_of(const struct reduction *reduction, uint64_t group) {
    uint64_t outer = group / reduction->groups_across, across = group % reduction->groups_across;
    return outer * reduction->task->recipe.inner + across * GROUP_OUTPUTS;
}

static struct group group_at(const struct reduction *reduction, uint64_t number,
                             struct accumulator *accumulators) {
    uint64_t first = first_output_of(reduction, number);
    return (struct group){first, (unsigned)(first_output_of(reduction, number + 1) - first),
                          accumulators};
}

static void group_open(const struct group *group, const struct task *task) {
    for (unsigned k = 0; k < group->count; k++) {
        struct accumulator *accumulator = &group->accumulators[k];
        accumulator->extreme = extreme_none();
        accumulator->census = (struct census){0};
        accumulator->totals =
            reduce_totals_at(task, op_needs_squares(task->recipe.op), accumulator->limbs, 1, false);
        memset(accumulator->limbs, 0, totals_limbs(accumulator->totals).count * sizeof(int32_t));
    }
}

static void group_merge(const struct group *into, const struct group *other) {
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

static void group_finish(const struct group *group, const struct reduction *reduction,
                         struct reduce_report *report) {
    const struct task *task = reduction->task;
    for (unsigned k = 0; k < group->count; k++) {
        const struct accumulator *all = &group->accumulators[k];
        uint64_t output = group->first_output + k;
        note(report,
             op_seeks_extreme(task->recipe.op)
                 ? extreme_finish(task, reduction->type, output, all->extreme)
                 : totals_finish_quickly(task, reduction->type, output, all->totals, all->census),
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

static void group_add_strips(const struct group *group, const struct reduction *reduction,
                             uint64_t begin, uint64_t end, struct reduce_report *report) {
    const struct task *task = reduction->task;
    const struct recipe *recipe = &task->recipe;
    uint64_t start = reduce_first_element(recipe, group->first_output);
    uint64_t step = recipe->inner == 1 ? end - begin : CPU_STRIP;
    for (uint64_t index = begin; index < end; index += step) {
        uint64_t count = at_most(step, end - index);
        for (unsigned k = 0; k < group->count; k++) {
            struct accumulator *into = &group->accumulators[k];
            uint64_t at = start + k + index * recipe->inner;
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

/* Adds [begin, end) of the axis, for each output of the group. A sheet that fails was read for
 * nothing, so each failure puts the next attempt further off. */
static void group_add(const struct group *group, const struct reduction *reduction, uint64_t begin,
                      uint64_t end, struct reduce_report *report) {
    const struct task *task = reduction->task;
    uint64_t start = reduce_first_element(&task->recipe, group->first_output);
    uint64_t inner = task->recipe.inner;
    if ((end - begin) * group->count < FEWEST_FOR_SHEETS || !suits_sheets(task)) {
        group_add_strips(group, reduction, begin, end, report);
        return;
    }
    for (uint64_t pause = inner == 1 ? ROWS * LANES : CPU_STRIP; begin < end; pause *= 2) {
        begin += accumulate_sheets(group->accumulators, group->count, task, start + begin * inner,
                                   end - begin);
        uint64_t resume = at_most(begin + pause, end);
        group_add_strips(group, reduction, begin, resume, report);
        begin = resume;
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
        uint64_t last = first_output_of(reduction, end);
        for (uint64_t output = first_output_of(reduction, begin); output < last; output++)
            note(&report,
                 spread ? reduce_short_spread(task, output) : reduce_short_axis(task, output),
                 output);
    } else {
        struct accumulator accumulators[GROUP_OUTPUTS];
        for (uint64_t number = begin; number < end; number++) {
            struct group group = group_at(reduction, number, accumulators);
            group_open(&group, task);
            group_add(&group, reduction, 0, task->recipe.length, &report);
            group_finish(&group, reduction, &report);
        }
    }
    submit_report(reduction, &report);
}

static struct group part_of(struct group shared, int thread) {
    shared.accumulators += (size_t)thread * shared.count;
    return shared;
}

static void add_to_own_part(const void *context, uint64_t begin, uint64_t end,
                            struct outcome *unused) {
    (void)unused;
    const struct reduction *reduction = context;
    struct reduce_report report = {0};
    struct group part = part_of(reduction->shared, omp_get_thread_num());
    group_add(&part, reduction, begin, end, &report);
    submit_report(reduction, &report);
}

/* Each thread gathers a part of its own, so none waits for another. False if cancelled. */
static bool share_axis(struct reduction *reduction, uint64_t cost, int threads,
                       struct watcher *watcher, struct outcome *outcome) {
    const struct task *task = reduction->task;
    for (int thread = 0; thread < threads; thread++) {
        struct group part = part_of(reduction->shared, thread);
        group_open(&part, task);
    }
    if (!run_in_pieces(add_to_own_part, reduction, task->recipe.length, cost, watcher, outcome))
        return false;
    for (int thread = 1; thread < threads; thread++) {
        struct group part = part_of(reduction->shared, thread);
        group_merge(&reduction->shared, &part);
    }
    group_finish(&reduction->shared, reduction, reduction->report);
    return true;
}

/* Whole groups cost less, but must be enough for all threads, and brief for a cancellation. A
 * part must be long enough to pay for its merging. */
static bool prefers_to_share_axis(const struct task *task, uint64_t groups, uint64_t cost,
                                  int threads) {
    uint64_t each = cost / groups;
    bool few = groups < GROUPS_FOR_EACH_THREAD * (uint64_t)threads;
    bool long_parts =
        task->recipe.length / CPU_STRIP >= (uint64_t)threads || task->recipe.inner == 1;
    return each > 4 * MILLISECONDS || (few && long_parts && is_worth_sharing(each / groups));
}

void cpu_reduce(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    const struct recipe *recipe = &task->recipe;
    if (!task->output.count)
        return;
    struct reduce_report report = {0};
    struct reduction reduction = {.task = task,
                                  .type = reduce_value_type(task),
                                  .groups_across = divide_up(recipe->inner, GROUP_OUTPUTS),
                                  .report = &report};
    uint64_t groups = recipe->outer * reduction.groups_across, cost = cpu_cost(task);
    int threads = omp_get_max_threads();
    /* Without memory for the parts, whole groups will do. */
    struct accumulator *parts =
        prefers_to_share_axis(task, groups, cost, threads)
            ? malloc((size_t)threads * at_most(recipe->inner, GROUP_OUTPUTS) * sizeof *parts)
            : NULL;
    bool ended = parts || run_in_pieces(reduce_groups, &reduction, groups, cost, watcher, outcome);
    for (uint64_t number = 0; parts && ended && number < groups; number++) {
        reduction.shared = group_at(&reduction, number, parts);
        ended = share_axis(&reduction, cost / groups, threads, watcher, outcome);
    }
    free(parts);
    if (ended)
        report_to_outcome(&report, outcome);
}
