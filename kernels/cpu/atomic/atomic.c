/* Atomic tasks on the CPU. Every update is checked before the target changes. A task that fetches
 * then applies them in order; any other commits the changes that fold.c works out. */
#include "kernels/cpu/atomic/atomic.h"

#include <errno.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4 << 10, HUGE_PAGE_BYTES = 2 << 20 };

void *scatter_allocate(struct scatter *scatter, uint64_t bytes) {
    char *memory = calloc(bytes + !bytes, 1);
    scatter->scratch[scatter->scratch_arrays++] = memory;
    if (!memory)
        *scatter->outcome = (struct outcome){
            .status = STATUS_DEVICE_ERROR, .stage = STAGE_ALLOCATE, .device_code = ENOMEM};
    else if (bytes > HUGE_PAGE_BYTES) /* page faults would cost more than the work */
        madvise(memory - (uintptr_t)memory % PAGE_BYTES, bytes, MADV_HUGEPAGE);
    return memory;
}

bool scatter_next_chunk(struct scatter *scatter, uint64_t total, struct chunk *chunk) {
    chunk->begin = chunk->end;
    chunk->end = at_most(chunk->begin + (uint64_t)ATOMIC_CHUNK * scatter->threads, total);
    if (scatter->outcome->status != STATUS_OK || chunk->begin == total)
        return false;
    if (!scatter->watcher->proceed(scatter->watcher))
        scatter->outcome->status = STATUS_CANCELLED;
    return scatter->outcome->status == STATUS_OK;
}

void findings_merge(struct findings *findings, const struct findings *part) {
#pragma omp critical(findings)
    {
        for (int fault = 0; fault < FAULT_END; fault++)
            fault_merge(&findings->faults[fault], part->faults[fault]);
        findings->tallies.clamped += part->tallies.clamped;
        findings->tallies.flushed += part->tallies.flushed;
        findings->tallies.left_out += part->tallies.left_out;
        extremes_merge(&findings->extremes, part->extremes);
    }
}

bool scatter_conclude(struct scatter *scatter) {
    const struct findings *findings = &scatter->findings;
    if (scatter->outcome->status == STATUS_OK)
        atomic_conclude(&scatter->task, findings->faults, findings->tallies, scatter->outcome);
    return scatter->outcome->status == STATUS_OK;
}

static void commit(const struct changes *changes, const struct task *task) {
    unsigned size = type_size(task->output.type);
#pragma omp parallel for if (changes->count > ATOMIC_CHUNK)
    for (uint64_t slot = 0; slot < changes->count; slot++)
        changes_commit(changes, task, size, slot);
}

/* The fences keep every write of the body and of the target on its own side of the stamp. */
static void journal_stamp(struct journal *journal, uint64_t stamp) {
    atomic_thread_fence(memory_order_seq_cst);
    *(volatile uint64_t *)&journal->stamp = stamp;
    atomic_thread_fence(memory_order_seq_cst);
}

/* Gives each update a slot: the index as it is, the point's element, or the slot claimed. */
static bool find_slots(struct scatter *scatter, uint64_t *listed) {
    uint64_t *elements = scatter->changes.elements;
    scatter->slots = scatter->task.index;
    if (listed)
        scatter->slots = (struct span){.address = listed, .type = TYPE_U64, .memory = MEMORY_HOST};
    if (!elements)
        return scatter_check(scatter, listed);
    return scatter_check(scatter, elements) && scatter_claim(scatter, listed);
}

static void fold_and_commit(struct scatter *scatter) {
    const struct task *task = &scatter->task;
    struct journal *journal = task->journal;
    bool dense = atomic_is_dense(task);
    bool lists_slots = !dense || !updates_are_plain(task);
    uint64_t count = atomic_slot_count(task);
    void *body = journal ? NULL : scatter_allocate(scatter, changes_bytes(task, count, dense));
    uint64_t *listed =
        lists_slots ? scatter_allocate(scatter, scatter->updates * sizeof *listed) : NULL;
    if ((!journal && !body) || (lists_slots && !listed))
        return;
    if (journal)
        journal_stamp(journal, 0);
    scatter->changes =
        changes_at(journal ? journal + 1 : body, count, dense, atomic_stores_remainders(task));
    if (find_slots(scatter, listed))
        scatter_fold(scatter);
    if (!scatter_conclude(scatter))
        return;
    if (journal) {
        *journal = journal_header(&scatter->changes, scatter->findings.tallies.left_out);
        journal_stamp(journal, task->stamp);
    }
    commit(&scatter->changes, task);
}

static void fetch_in_order(struct scatter *scatter) {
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
        element_commit(&task, &(struct changes){0}, size, 0, elements[update],
                       fetch_step(&task, update, old, value, expected));
        element_store(task.fetch.address, size, update, old);
    }
}

void cpu_atomic(const struct task *task, struct watcher *watcher, struct outcome *outcome) {
    struct scatter scatter = {.task = *task, .watcher = watcher, .outcome = outcome};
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
