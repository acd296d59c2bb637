/* Atomic tasks on the CPU. Every update is checked before the target changes. A task that fetches
 * then applies them in order; any other commits the changes that fold.c or rows.c works out. */
#include "kernels/cpu/atomic/atomic.h"

#include <omp.h>
#include <stdlib.h>

#include "kernels/element/rows.h"

static void commit(const struct changes *changes, const struct task *task) {
    unsigned size = type_size(task->output.type);
#pragma omp parallel for if (changes->count > ATOMIC_CHUNK)
    for (uint64_t slot = 0; slot < changes->count; slot++)
        changes_commit(changes, task, size, slot);
}

/* Gives each update a slot: the index as it is, the point's element, or the slot claimed. */
static bool find_slots(struct cpu_scatter *scatter, uint64_t *listed) {
    uint64_t *elements = scatter->changes.elements;
    scatter->slots = scatter->task.index;
    if (listed)
        scatter->slots = (struct span){.address = listed, .type = TYPE_U64, .memory = MEMORY_HOST};
    if (!elements)
        return scatter_check(scatter, listed);
    return scatter_check(scatter, elements) && scatter_claim(scatter, listed);
}

static void scatter_singly(struct cpu_scatter *scatter) {
    const struct task *task = &scatter->task;
    bool dense = atomic_is_dense(task);
    bool lists_slots = !dense || !updates_are_plain(task);
    uint64_t *listed =
        lists_slots ? scatter_allocate(scatter, scatter->updates * sizeof *listed) : NULL;
    if ((listed || !lists_slots) &&
        scatter_place_changes(scatter, atomic_slot_count(task), dense) &&
        find_slots(scatter, listed))
        scatter_fold(scatter);
}

static void fold_and_commit(struct cpu_scatter *scatter) {
    const struct task *task = &scatter->task;
    struct journal *journal = task->journal;
    if (rows_can_be_grouped(task))
        scatter_rows(scatter);
    else
        scatter_singly(scatter);
    if (!scatter_conclude(scatter))
        return;
    if (journal) {
        *journal = journal_header(&scatter->changes, scatter->findings.tallies.left_out);
        journal_stamp(journal, task->stamp);
    }
    commit(&scatter->changes, task);
}

static void fetch_in_order(struct cpu_scatter *scatter) {
    const struct task task = scatter->task;
    unsigned size = type_size(task.output.type);
    uint64_t *elements = scatter_allocate(scatter, scatter->updates * sizeof *elements);
    if (!elements || !scatter_check(scatter, elements))
        return;
    for (uint64_t update = 0; update < scatter->updates; update++) {
        if (update + LOOK_AHEAD < scatter->updates)
            prefetch_element(&task.output, elements[update + LOOK_AHEAD]);
        uint64_t value = update_value(&task, update, span_element(&task.input, update)).bits;
        uint64_t expected = task.recipe.op == OP_CAS ? span_element(&task.aux, update) : 0;
        uint64_t old = element_load(task.output.address, size, elements[update]);
        element_commit(&task, size, elements[update],
                       fetch_step(&task, update, old, value, expected), NULL);
        element_store(task.fetch.address, size, update, old);
    }
}

void cpu_atomic(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    struct cpu_scatter scatter = {.task = *task, .watcher = watcher, .outcome = outcome};
    atomic_resolve(&scatter.task);
    scatter.updates = atomic_update_count(task);
    scatter.threads =
        (int)at_most(omp_get_max_threads(), scatter.updates / ATOMIC_THREAD_SHARE + 1);
    if (task->fetch.memory == MEMORY_NONE)
        fold_and_commit(&scatter);
    else
        fetch_in_order(&scatter);
    if (outcome->status != STATUS_OK)
        outcome->tallies = (struct tallies){0};
    while (scatter.scratch_arrays)
        free(scatter.scratch[--scatter.scratch_arrays]);
}

void cpu_atomic_replay(const struct task *task, struct outcome *outcome) {
    struct journal header = *task->journal;
    if (!journal_is_replayable(&header, task)) {
        outcome->status = STATUS_NOT_FOUND;
        return;
    }
    struct changes changes = journal_changes(task->journal, &header);
    commit(&changes, task);
    outcome->tallies.left_out = header.left_out;
}
