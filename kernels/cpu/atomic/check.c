/* The first steps of an atomic task on the CPU: checks its updates, and gives each a slot. */
#include <stdatomic.h>

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/float_modes.h"
#include "kernels/cpu/vector.h"

enum { RUN = 4096 };

PORTABLE uint64_t greatest_element(int type, const void *indices, uint64_t begin, uint64_t end) {
    uint64_t greatest = 0;
    for (uint64_t at = begin; at < end; at++) {
        uint64_t element = index_row(type, element_load(indices, type_size(type), at));
        greatest = element > greatest ? element : greatest;
    }
    return greatest;
}

PORTABLE struct extremes survey(int type, const void *values, uint64_t begin, uint64_t end) {
    struct extremes extremes = {0};
    for (uint64_t at = begin; at < end; at++)
        extremes_merge(&extremes, extremes_of(type, element_load(values, type_size(type), at)));
    return extremes;
}

/* The usual case in vector instructions: true if it finds that the run has no fault. */
VECTORISED static bool check_run_quickly(const struct task *task, uint64_t begin, uint64_t end,
                                         struct extremes *extremes) {
    const struct span *index = &task->index, *values = &task->input;
    if (!updates_are_plain(task))
        return false;
    uint64_t greatest =
        index->type == TYPE_I32   ? greatest_element(TYPE_I32, index->address, begin, end)
        : index->type == TYPE_U32 ? greatest_element(TYPE_U32, index->address, begin, end)
                                  : greatest_element(TYPE_U64, index->address, begin, end);
    if (values_need_survey(task))
        extremes_merge(extremes,
                       values->memory == MEMORY_SCALAR ? extremes_of(values->type, values->bits)
                       : values->type == TYPE_F64 ? survey(TYPE_F64, values->address, begin, end)
                       : values->type == TYPE_F32 ? survey(TYPE_F32, values->address, begin, end)
                                                  : survey(TYPE_BF16, values->address, begin, end));
    return greatest < task->output.count;
}

static void check_run(const struct task *restrict task, const struct binning *binning,
                      uint64_t begin, uint64_t end, uint64_t *restrict elements,
                      struct findings *restrict found) {
    bool surveys = values_need_survey(task);
    uint64_t width = row_width(&task->recipe);
    uint64_t pick = begin / width, column = begin % width, row_start = 0;
    struct checker checker = {0};
    for (uint64_t number = begin; number < end; number++) {
        if (!column || number == begin)
            row_start = pick_read(task, binning, pick++, !column, &checker);
        struct update update = update_in_row(task, row_start, column, number,
                                             span_element(&task->input, number), &checker);
        column = column + 1 < width ? column + 1 : 0;
        if (surveys)
            extremes_merge(&found->extremes, extremes_of(task->input.type, update.value));
        if (elements)
            elements[number] = update.element;
    }
    found->tallies = checker.tallies;
    found->faults[FAULT_INDEX] = checker.bad_indices;
    found->faults[FAULT_VALUE] = checker.bad_values;
}

bool scatter_check(struct cpu_scatter *scatter, uint64_t *elements) {
    const struct task *task = &scatter->task;
    struct binning binning;
    binning_prepare(&binning, task);
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, scatter->updates, &chunk);) {
#pragma omp parallel for num_threads(scatter->threads) if (scatter->threads > 1)
        for (uint64_t begin = chunk.begin; begin < chunk.end; begin += RUN) {
            uint64_t end = at_most(begin + RUN, chunk.end);
            struct findings found = {0};
            USE_DEFAULT_FLOAT_MODES;
            if (elements || !check_run_quickly(task, begin, end, &found.extremes))
                check_run(task, &binning, begin, end, elements, &found);
            findings_merge(&scatter->findings, &found);
        }
    }
    return scatter_conclude(scatter);
}

/* The slot of an update's element. A place in the table holds an update's number plus one. */
static uint64_t claim(atomic_uint_fast64_t *table, uint64_t size, uint64_t *elements,
                      uint64_t update) {
    uint64_t element = elements[update];
    if (element == NO_ELEMENT)
        return NO_ELEMENT;
    for (uint64_t place = hashed_place(element, size);; place = place + 1 < size ? place + 1 : 0) {
        uint_fast64_t owner = atomic_load_explicit(&table[place], memory_order_relaxed);
        if (!owner && atomic_compare_exchange_strong(&table[place], &owner, update + 1))
            return update;
        if (elements[owner - 1] == element) {
            elements[update] = NO_ELEMENT;
            return owner - 1;
        }
    }
}

bool scatter_claim(struct cpu_scatter *scatter, uint64_t *slots) {
    uint64_t size = 2 * scatter->updates;
    uint64_t *elements = scatter->changes.elements;
    atomic_uint_fast64_t *table = scatter_allocate(scatter, size * sizeof *table);
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, scatter->updates, &chunk);) {
#pragma omp parallel for num_threads(scatter->threads) if (scatter->threads > 1)
        for (uint64_t begin = chunk.begin; begin < chunk.end; begin += RUN) {
            uint64_t end = at_most(begin + RUN, chunk.end);
            for (uint64_t update = begin; update < end; update++) {
                if (update + LOOK_AHEAD < end)
                    __builtin_prefetch(&table[hashed_place(elements[update + LOOK_AHEAD], size)]);
                slots[update] = claim(table, size, elements, update);
            }
        }
    }
    return scatter->outcome->status == STATUS_OK;
}
