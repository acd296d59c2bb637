/* What the steps of an atomic task share: scratch memory, chunks, and what they find. */
#include "kernels/cpu/atomic/atomic.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4 << 10, HUGE_PAGE_BYTES = 2 << 20 };

void *scatter_allocate(struct cpu_scatter *scatter, uint64_t bytes) {
    char *memory = calloc(bytes + !bytes, 1);
    scatter->scratch[scatter->scratch_arrays++] = memory;
    if (!memory)
        *scatter->outcome = (struct outcome){
            .status = STATUS_DEVICE_ERROR, .stage = STAGE_ALLOCATE, .device_code = ENOMEM};
    else if (bytes > HUGE_PAGE_BYTES) /* page faults would cost more than the work */
        madvise(memory - (uintptr_t)memory % PAGE_BYTES, bytes, MADV_HUGEPAGE);
    return memory;
}

/* The fences keep every write of the body and of the target on its own side of the stamp. */
void journal_stamp(struct journal *journal, uint64_t stamp) {
    atomic_thread_fence(memory_order_seq_cst);
    *(volatile uint64_t *)&journal->stamp = stamp;
    atomic_thread_fence(memory_order_seq_cst);
}

bool scatter_place_changes(struct cpu_scatter *scatter, uint64_t count, bool dense) {
    const struct task *task = &scatter->task;
    if (task->journal)
        journal_stamp(task->journal, 0);
    void *body = task->journal ? task->journal + 1
                               : scatter_allocate(scatter, changes_bytes(task, count, dense));
    if (body)
        scatter->changes = changes_at(body, count, dense, atomic_stores_remainders(task));
    return body;
}

bool scatter_next_chunk(struct cpu_scatter *scatter, uint64_t total, struct chunk *chunk) {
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

void findings_merge_finisher(struct findings *findings, const struct finisher *finisher) {
    struct findings found = {.tallies = finisher->tallies};
    found.faults[FAULT_SUM] = finisher->overflows;
    found.faults[FAULT_ROOM].count = finisher->lacking_room;
    findings_merge(findings, &found);
}

bool scatter_conclude(struct cpu_scatter *scatter) {
    const struct findings *findings = &scatter->findings;
    if (scatter->outcome->status == STATUS_OK)
        atomic_conclude(&scatter->task, findings->faults, findings->tallies, scatter->outcome);
    return scatter->outcome->status == STATUS_OK;
}
