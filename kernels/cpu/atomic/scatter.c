/* What the steps of an atomic task share: scratch memory, threads, and what they find. */
#include "kernels/cpu/atomic/atomic.h"

#include <errno.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/cpu/float_modes.h"
#include "kernels/cpu/vector.h"

enum {
    PAGE_BYTES = 4 << 10,
    HUGE_PAGE_BYTES = 2 << 20,
    LEAST_SCRATCH_BYTES = 64 << 20,
    SCRATCH_BYTES_PER_UPDATE = 32,
};

static void *keep(struct cpu_scatter *scatter, char *memory, uint64_t bytes) {
    scatter->scratch[scatter->scratch_arrays++] = memory;
    if (!memory)
        *scatter->outcome = (struct outcome){
            .status = STATUS_DEVICE_ERROR, .stage = STAGE_ALLOCATE, .device_code = ENOMEM};
    else if (bytes > HUGE_PAGE_BYTES) /* page faults would cost more than the work */
        madvise(memory - (uintptr_t)memory % PAGE_BYTES, bytes, MADV_HUGEPAGE);
    return memory;
}

void *scatter_allocate(struct cpu_scatter *scatter, uint64_t bytes) {
    return keep(scatter, malloc(bytes + !bytes), bytes);
}

void *scatter_allocate_zeros(struct cpu_scatter *scatter, uint64_t bytes) {
    return keep(scatter, calloc(bytes + !bytes, 1), bytes);
}

void scatter_free_last(struct cpu_scatter *scatter) {
    free(scatter->scratch[--scatter->scratch_arrays]);
}

uint64_t scatter_budget(const struct cpu_scatter *scatter) {
    return LEAST_SCRATCH_BYTES + SCRATCH_BYTES_PER_UPDATE * scatter->updates;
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

static void findings_merge(struct findings *findings, const struct findings *part) {
    for (int fault = 0; fault < FAULT_END; fault++)
        fault_merge(&findings->faults[fault], part->faults[fault]);
    findings->tallies.clamped += part->tallies.clamped;
    findings->tallies.flushed += part->tallies.flushed;
    findings->tallies.left_out += part->tallies.left_out;
    extremes_merge(&findings->extremes, part->extremes);
}

void findings_add_finisher(struct findings *findings, const struct finisher *finisher) {
    struct findings found = {.tallies = finisher->tallies};
    found.faults[FAULT_SUM] = finisher->overflows;
    found.faults[FAULT_ROOM].count = finisher->lacking_room;
    findings_merge(findings, &found);
}

/* The region has all of OpenMP's threads, since libgomp ends those that a region leaves out. */
static void take_turns(struct cpu_scatter *scatter, struct chunk chunk, turn_work *work,
                       void *context) {
    int threads = scatter->threads;
    uint64_t share =
        divide_up(chunk.end - chunk.begin, (uint64_t)threads * CACHE_LINE) * CACHE_LINE;
    uint64_t start = clock_read(), worked = 0;
#pragma omp parallel for schedule(static, 1)
    for (int thread = 0; thread < threads; thread++) {
        USE_DEFAULT_FLOAT_MODES;
        uint64_t joined = clock_read();
        struct turn turn = {.scatter = scatter, .thread = thread, .chunk = chunk};
        turn.share.begin = at_most(chunk.begin + thread * share, chunk.end);
        turn.share.end = at_most(turn.share.begin + share, chunk.end);
        work(&turn, context);
        if (memcmp(&turn.found, &(struct findings){0}, sizeof turn.found) != 0) {
#pragma omp critical(findings)
            findings_merge(&scatter->findings, &turn.found);
        }
        if (omp_get_thread_num() == 0)
            worked += clock_read() - joined;
    }
    scatter->waited += clock_read() - start - worked;
}

bool scatter_in_turns(struct cpu_scatter *scatter, uint64_t total, turn_work *work, void *context) {
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, total, &chunk);) {
        if (scatter->threads > 1) {
            take_turns(scatter, chunk, work, context);
            continue;
        }
        /* Even a region of one thread would cost a small task more than its work. */
        struct turn turn = {.scatter = scatter, .chunk = chunk, .share = chunk};
        work(&turn, context);
        findings_merge(&scatter->findings, &turn.found);
    }
    return scatter->outcome->status == STATUS_OK;
}

bool scatter_conclude(struct cpu_scatter *scatter) {
    const struct findings *findings = &scatter->findings;
    if (scatter->outcome->status == STATUS_OK)
        atomic_conclude(&scatter->task, findings->faults, findings->tallies, scatter->outcome);
    return scatter->outcome->status == STATUS_OK;
}
