/* An atomic task on the CPU, between its steps: check the updates (check.c), fold them into
 * slots and work out the new values (fold.c), and only then change the target (atomic.c). */
#pragma once

#include "kernels/cpu/pieces.h"
#include "kernels/element/changes.h"
#include "kernels/element/exact_add.h"

enum {
    ATOMIC_CHUNK = 1 << 16,        /* updates or slots for each thread, between two watcher calls */
    ATOMIC_THREAD_SHARE = 1 << 14, /* the fewest that pay for a thread */
    MOST_SCRATCH_ARRAYS = 4,
    LOOK_AHEAD = 16, /* how early to ask for memory at a random place */
};

struct findings {
    struct fault_record faults[FAULT_END];
    struct tallies tallies;
    struct extremes extremes;
};

struct cpu_scatter {
    struct task task;
    struct watcher *watcher;
    struct outcome *outcome;
    uint64_t updates;
    int threads;
    struct span slots; /* each update's; one that is out of range is skipped */
    struct changes changes;
    struct findings findings;
    void *scratch[MOST_SCRATCH_ARRAYS];
    unsigned scratch_arrays;
};

/* Zeroed memory until the task ends, or NULL with the outcome set. */
void *scatter_allocate(struct cpu_scatter *scatter, uint64_t bytes);

/* Finds room for so many changes, in the journal if there is one. False if the task has failed. */
bool scatter_place_changes(struct cpu_scatter *scatter, uint64_t count, bool dense);

void journal_stamp(struct journal *journal, uint64_t stamp);

/* Starts as zeros. */
struct chunk {
    uint64_t begin, end;
};

/* Asks the watcher, and moves on. False at the end, or once the task has failed. */
bool scatter_next_chunk(struct cpu_scatter *scatter, uint64_t total, struct chunk *chunk);

/* Fails the task on the faults found so far. False if it has failed, on those or otherwise. */
bool scatter_conclude(struct cpu_scatter *scatter);

/* Any thread may call these. */
void findings_merge(struct findings *findings, const struct findings *part);
void findings_merge_finisher(struct findings *findings, const struct finisher *finisher);

/* Checks the updates into the findings, and keeps each one's element unless `elements` is NULL.
 * This and the next return false if the task has failed. */
bool scatter_check(struct cpu_scatter *scatter, uint64_t *elements);

/* Gives each update the slot of its element in the changes. */
bool scatter_claim(struct cpu_scatter *scatter, uint64_t *slots);

/* Fills in the changes' values. */
void scatter_fold(struct cpu_scatter *scatter);

/* Checks a task whose rows can be grouped, and makes its changes. */
void scatter_rows(struct cpu_scatter *scatter);

static inline void prefetch_element(const struct span *target, uint64_t element) {
    if (element < target->count)
        __builtin_prefetch((char *)target->address + element * type_size(target->type));
}
