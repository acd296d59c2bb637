/* Adds wide rows of floats by groups. A thread sums a run of a group's columns in vectors. */
#include "kernels/element/rows.h"

#include <stdatomic.h>

#include "kernels/cpu/atomic/sums.h"

struct row_group {
    uint64_t start; /* the element where its row of the target starts */
    uint32_t first, count;
};

struct row_groups {
    uint32_t count;
    struct row_group *each;
    uint32_t *members;          /* picks */
    _Atomic uint64_t next_slot; /* that no thread has taken */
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
    groups->each =
        scatter_allocate_zeros(scatter, picks * (sizeof *groups->each + 4 * sizeof(uint32_t)));
    if (!groups->each)
        return false;
    groups->members = (uint32_t *)(groups->each + picks);
    uint32_t *joined = groups->members + picks, *table = joined + picks;
    struct checker checker = {0};
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, picks, &chunk);)
        for (uint64_t pick = chunk.begin; pick < chunk.end; pick++) {
            uint64_t start = pick_read(task, &scatter->binning, pick, true, &checker);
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

/* Some columns of a group's rows of values. */
struct group_columns {
    const struct span *values;
    const uint32_t *picks;
    uint32_t rows;
    uint64_t width, first;
};

/* The number of a row's first value. */
static uint64_t columns_start(const struct group_columns *columns, uint32_t row) {
    return columns->picks[row] * columns->width + columns->first;
}

static void sum_columns(const struct group_columns *columns, struct sums *sums) {
    const struct span *values = columns->values;
    _Alignas(CACHE_LINE) double terms[RUN];
    terms_load(values, columns_start(columns, 0), sums->count, sums->high);
    sums_begin(sums);
    for (uint32_t row = 1; row < columns->rows; row++) {
        terms_load(values, columns_start(columns, row), sums->count, terms);
        if (row + 1 < columns->rows) {
            const char *next = span_at(values, columns_start(columns, row + 1));
            for (unsigned byte = 0; byte < sums->count * type_size(values->type);
                 byte += CACHE_LINE)
                __builtin_prefetch(next + byte);
        }
        sums_add(sums, terms);
    }
}

static void add_column_terms(const struct sums *sums, unsigned i, struct long_sum *into) {
    const struct group_columns *columns = sums->source;
    for (uint32_t row = 0; row < columns->rows; row++)
        long_sum_add_value(into, columns->values->type,
                           span_element(columns->values, columns_start(columns, row) + i));
}

static void add_slots(const struct cpu_scatter *scatter, const struct row_groups *groups,
                      uint64_t begin, uint64_t end, struct finisher *finisher) {
    uint64_t width = scatter->changes.row_width;
    struct group_columns columns;
    struct sums sums;
    sums.elements = NULL;
    sums.is_empty = NULL;
    sums.add_terms = add_column_terms;
    sums.source = &columns;
    for (sums.slot = begin; sums.slot < end; sums.slot += sums.count) {
        const struct row_group *group = &groups->each[sums.slot / width];
        columns = (struct group_columns){&scatter->task.input, groups->members + group->first,
                                         group->count, width, sums.slot % width};
        sums.element = group->start + columns.first;
        sums.count = (unsigned)at_most(width - columns.first, end - sums.slot);
        sum_columns(&columns, &sums);
        sums_finish(scatter, &sums, finisher);
    }
}

/* Groups differ in size, so each thread takes the next run when it is free. */
static void add_runs(struct turn *turn, void *context) {
    struct row_groups *groups = context;
    struct finisher finisher = {0};
    for (uint64_t begin; (begin = groups->next_slot) < turn->chunk.end;) {
        uint64_t end = begin + run_length(begin, turn->chunk.end);
        if (atomic_compare_exchange_weak(&groups->next_slot, &begin, end))
            add_slots(turn->scatter, groups, begin, end, &finisher);
    }
    findings_add_finisher(&turn->found, &finisher);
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
    scatter_in_turns(scatter, scatter->changes.count, add_runs, &groups);
}
