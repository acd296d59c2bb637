/* Atomic tasks on the CPU. Every update is checked before the target changes. A task that fetches
 * then applies them in order; any other commits the changes that have been worked out. */
#include "kernels/cpu/atomic/atomic.h"

#include <omp.h>
#include <string.h>

#include "kernels/cpu/team.h"
#include "kernels/element/rows.h"

/* In nanoseconds of one thread. Each thread has slots of its own to clear and merge, so a smaller
 * share does not pay. A task that is small enough for the daemon's loop starts no thread. */
enum { USUAL_UPDATE_COST = 2, THREAD_SHARE = 1 << 16, MOST_LONE_COST = 2 * THREAD_SHARE };

/* Copies whole rows where it can. Dense changes are one row. */
static void commit_slots(const struct changes *changes, const struct task *task, uint64_t begin,
                         uint64_t end) {
    unsigned size = type_size(task->output.type);
    uint64_t width = changes->elements || changes->row_width ? changes->row_width : changes->count;
    if (!width || task->remainders.words) {
        for (uint64_t slot = begin; slot < end; slot++)
            changes_commit(changes, task, size, slot);
        return;
    }
    for (uint64_t slot = begin, count; slot < end; slot += count) {
        uint64_t element = changes_element_in_rows(changes, slot);
        count = at_most(width - slot % width, end - slot);
        if (element < task->output.count) /* a journal may be damaged */
            memcpy(span_at(&task->output, element), (char *)changes->values + slot * size,
                   at_most(count, task->output.count - element) * size);
    }
}

static void commit(const struct changes *changes, const struct task *task, bool in_threads) {
    enum { PIECE = ATOMIC_CHUNK / 16 };
    if (!in_threads || changes->count <= ATOMIC_CHUNK) {
        commit_slots(changes, task, 0, changes->count);
        return;
    }
#pragma omp parallel for
    for (uint64_t begin = 0; begin < changes->count; begin += PIECE)
        commit_slots(changes, task, begin, at_most(begin + PIECE, changes->count));
}

static void scatter_singly(struct cpu_scatter *scatter) {
    const struct task *task = &scatter->task;
    bool dense = atomic_is_dense(task);
    if (!scatter_place_changes(scatter, atomic_slot_count(task), dense))
        return;
    if (!dense && !(scatter_check(scatter, scatter->changes.elements) && scatter_claim(scatter)))
        return;
    if (!scatter_add_doubles(scatter))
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
    commit(&scatter->changes, task, scatter->threads > 1);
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

/* The updates of wide rows are summed side by side, at three times the speed. */
static uint64_t usual_cost(const struct task *task) {
    return USUAL_UPDATE_COST * atomic_update_count(task) / (rows_can_be_grouped(task) ? 3 : 1);
}

void cpu_atomic(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    struct cpu_scatter scatter = {.task = *task, .watcher = watcher, .outcome = outcome};
    atomic_resolve(&scatter.task);
    scatter.updates = atomic_update_count(task);
    uint64_t cost = usual_cost(task);
    bool may_share = cost > MOST_LONE_COST;
    scatter.threads = may_share && team_is_wanted(cost)
                          ? (int)at_most(omp_get_max_threads(), cost / THREAD_SHARE)
                          : 1;
    binning_prepare(&scatter.binning, task);
    if (task->fetch.memory == MEMORY_NONE)
        fold_and_commit(&scatter);
    else
        fetch_in_order(&scatter);
    if (outcome->status != STATUS_OK)
        outcome->tallies = (struct tallies){0};
    while (scatter.scratch_arrays)
        scatter_free_last(&scatter);
    if (may_share)
        team_note_end(cost, scatter.waited);
}

void cpu_atomic_replay(const struct task *task, struct outcome *outcome) {
    struct journal header = *task->journal;
    if (!journal_is_replayable(&header, task)) {
        outcome->status = STATUS_NOT_FOUND;
        return;
    }
    struct changes changes = journal_changes(task->journal, &header);
    commit(&changes, task, true);
    outcome->tallies.left_out = header.left_out;
}
