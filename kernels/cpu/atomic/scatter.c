/* What the steps of an atomic task share: scratch memory, chunks, and what they find. */
#include "kernels/cpu/atomic/atomic.h"

#include <errno.h>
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

bool scatter_conclude(struct cpu_scatter *scatter) {
    const struct findings *findings = &scatter->findings;
    if (scatter->outcome->status == STATUS_OK)
        atomic_conclude(&scatter->task, findings->faults, findings->tallies, scatter->outcome);
    return scatter->outcome->status == STATUS_OK;
}
