/* Adds wide rows of floats by groups. A thread sums a stretch of a group's columns in vectors. */
#include "kernels/element/rows.h"

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/float_modes.h"
#include "kernels/cpu/vector.h"

enum { STRETCH = 512 };

struct row_group {
    uint64_t start; /* the element where its row of the target starts */
    uint32_t first, count;
};

struct row_groups {
    uint32_t count;
    struct row_group *each;
    uint32_t *members; /* picks */
};

/* A place in the table holds a group's number plus one. */
static uint32_t join_group(struct row_groups *groups, uint32_t *table, uint64_t size,
                           uint64_t start) {
    uint64_t place = hashed_place(start, size);
    while (table[place] && groups->each[table[place] - 1].start != start)
        place = place + 1 < size ? place + 1 : 0;
    if (!table[place]) {
        groups->each[groups->count].start = start;
        table[place] = ++groups->count;
    }
    groups->each[table[place] - 1].count++;
    return table[place];
}

static bool make_groups(struct cpu_scatter *scatter, struct row_groups *groups) {
    const struct task *task = &scatter->task;
    uint64_t picks = atomic_pick_count(task);
    groups->each = scatter_allocate(scatter, picks * (sizeof *groups->each + 4 * sizeof(uint32_t)));
    if (!groups->each)
        return false;
    groups->members = (uint32_t *)(groups->each + picks);
    uint32_t *joined = groups->members + picks, *table = joined + picks;
    struct binning binning;
    binning_prepare(&binning, task);
    struct checker checker = {0};
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, picks, &chunk);)
        for (uint64_t pick = chunk.begin; pick < chunk.end; pick++) {
            uint64_t start = pick_read(task, &binning, pick, true, &checker);
            joined[pick] = start == NO_ELEMENT ? 0 : join_group(groups, table, 2 * picks, start);
        }
    for (uint32_t group = 0, end = 0; group < groups->count; group++)
        groups->each[group].first = end += groups->each[group].count;
    for (uint32_t pick = (uint32_t)picks; pick--;)
        if (joined[pick])
            groups->members[--groups->each[joined[pick] - 1].first] = pick;
    scatter->findings.tallies = checker.tallies;
    scatter->findings.faults[FAULT_INDEX] = checker.bad_indices;
    return scatter_conclude(scatter);
}

/* Some columns of a group, and their short sums. */
struct column_sums {
    const uint32_t *picks;
    uint32_t rows;
    uint64_t slot, element, column; /* of the first */
    unsigned count;
    double high[STRETCH], low[STRETCH];
    uint64_t lost[STRETCH];
};

PORTABLE void sum_as(int type, const struct task *task, struct column_sums *restrict stretch) {
    const uint64_t size = type_size(type), pitch = task->recipe.inner * size;
    const char *first = (const char *)task->input.address + stretch->column * size;
    const unsigned columns = stretch->count;
    for (unsigned i = 0; i < columns; i++) {
        stretch->high[i] = short_sum_empty().high;
        stretch->low[i] = 0;
        stretch->lost[i] = false;
    }
    for (uint32_t row = 0; row < stretch->rows; row++) {
        const char *restrict values = first + stretch->picks[row] * pitch;
        for (unsigned byte = 0; row + 1 < stretch->rows && byte < columns * size;
             byte += CACHE_LINE)
            __builtin_prefetch(first + stretch->picks[row + 1] * pitch + byte);
        for (unsigned i = 0; i < columns; i++) {
            struct short_sum sum = {stretch->high[i], stretch->low[i], false};
            uint64_t bits = element_load(values, size, i);
            short_sum_add(&sum, value_as_double(type, bits));
            stretch->high[i] = sum.high;
            stretch->low[i] = sum.low;
            stretch->lost[i] |= sum.lost | !value_is_finite(type, bits);
        }
    }
}

PORTABLE void finish_as(int type, const struct task *restrict task, struct changes changes,
                        const struct column_sums *restrict stretch, struct finisher *finisher) {
    for (unsigned i = 0; i < stretch->count; i++) {
        uint64_t element = stretch->element + i;
        uint64_t old = element_load(task->output.address, type_size(type), element);
        uint64_t remainder = task->remainders.kept
                                 ? remainder_load(&task->remainders, type_size(type), element, old)
                                 : 0;
        struct short_sum sum = {stretch->high[i], stretch->low[i], stretch->lost[i]};
        struct finished result;
        if (!finish_short_sum(task, type, sum, old, remainder, &result))
            result = finish_long_column(task, stretch->picks, stretch->rows, stretch->column + i,
                                        element, old, remainder);
        result = finished_within_limits(task, type, result);
        changes_store(&changes, type_size(type), stretch->slot + i, result.bits, result.remainder);
        finisher_note(finisher, result, element);
    }
}

#define WIDE_FLOATS(X) X(F64) X(F32) X(F16) X(BF16)

VECTORISED static void add_stretch(const struct cpu_scatter *scatter, struct column_sums *stretch,
                                   struct finisher *finisher) {
    const struct task *task = &scatter->task;
#define SUM_AS(id)                                                                                 \
    if (task->input.type == TYPE_##id)                                                             \
        sum_as(TYPE_##id, task, stretch);
    WIDE_FLOATS(SUM_AS)
#define FINISH_AS(id)                                                                              \
    if (task->output.type == TYPE_##id)                                                            \
        finish_as(TYPE_##id, task, scatter->changes, stretch, finisher);
    WIDE_FLOATS(FINISH_AS)
    if (type_size(task->output.type) == 1)
        finish_as(task->output.type, task, scatter->changes, stretch, finisher);
}

static void add_slots(const struct cpu_scatter *scatter, const struct row_groups *groups,
                      uint64_t begin, uint64_t end, struct finisher *finisher) {
    uint64_t width = scatter->changes.row_width;
    struct column_sums stretch;
    for (stretch.slot = begin; stretch.slot < end; stretch.slot += stretch.count) {
        const struct row_group *group = &groups->each[stretch.slot / width];
        stretch.picks = groups->members + group->first;
        stretch.rows = group->count;
        stretch.column = stretch.slot % width;
        stretch.element = group->start + stretch.column;
        stretch.count = (unsigned)at_most(width - stretch.column, end - stretch.slot);
        add_stretch(scatter, &stretch, finisher);
    }
}

void scatter_rows(struct cpu_scatter *scatter) {
    uint64_t width = scatter->task.recipe.inner;
    struct row_groups groups = {0};
    if (!make_groups(scatter, &groups) ||
        !scatter_place_changes(scatter, groups.count * width, false))
        return;
    scatter->changes.row_width = (uint32_t)width;
    for (uint32_t group = 0; group < groups.count; group++)
        scatter->changes.elements[group] = groups.each[group].start;
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, scatter->changes.count, &chunk);)
#pragma omp parallel num_threads(scatter->threads) if (scatter->threads > 1)
    {
        USE_DEFAULT_FLOAT_MODES;
        struct finisher finisher = {0};
#pragma omp for schedule(dynamic) nowait
        for (uint64_t begin = chunk.begin; begin < chunk.end; begin += STRETCH)
            add_slots(scatter, &groups, begin, at_most(begin + STRETCH, chunk.end), &finisher);
        findings_merge_finisher(&scatter->findings, &finisher);
    }
}
