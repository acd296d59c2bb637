/* An atomic task on the CPU, between its steps: check the updates (check.c, bins.c), combine those
 * of each element and work out its new value, and only then change the target (atomic.c).
 *
 * Most adds are summed in f64: by rows.c if they have wide rows, else by doubles.c. Both leave the
 * rounding to finish.c. Every other task is folded into words or digits, by fold.c. */
#pragma once

#include "kernels/cpu/pieces.h"
#include "kernels/element/changes.h"
#include "kernels/element/exact_add.h"

enum {
    ATOMIC_CHUNK = 1 << 16, /* updates or slots for each thread, between two watcher calls */
    RUN = 512,              /* updates or slots that go through each step together, in L1 */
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
    struct binning binning;
    struct watcher *watcher;
    struct outcome *outcome;
    uint64_t updates;
    int threads;
    uint64_t waited; /* by the caller for the other threads, in nanoseconds */
    uint64_t *slots; /* each update's, or NO_ELEMENT; NULL until they are listed */
    struct changes changes;
    struct findings findings;
    void *scratch[MOST_SCRATCH_ARRAYS];
    unsigned scratch_arrays;
};

/* scatter.c */

/* Memory until the task ends, or NULL with the outcome set. */
void *scatter_allocate(struct cpu_scatter *scatter, uint64_t bytes);
void *scatter_allocate_zeros(struct cpu_scatter *scatter, uint64_t bytes);
void scatter_free_last(struct cpu_scatter *scatter);

/* The bytes that a task may take for its slots. */
uint64_t scatter_budget(const struct cpu_scatter *scatter);

/* Finds room for so many changes, in the journal if there is one. False if the task has failed. */
bool scatter_place_changes(struct cpu_scatter *scatter, uint64_t count, bool dense);

void journal_stamp(struct journal *journal, uint64_t stamp);

/* Starts as zeros. */
struct chunk {
    uint64_t begin, end;
};

/* Asks the watcher, and moves on. False at the end, or once the task has failed. */
bool scatter_next_chunk(struct cpu_scatter *scatter, uint64_t total, struct chunk *chunk);

/* One thread's turn at a chunk. */
struct turn {
    const struct cpu_scatter *scatter;
    int thread;
    struct chunk chunk, share; /* the whole, and this thread's even part of it */
    struct findings found;     /* starts as zeros, and is merged into the task's */
};

typedef void turn_work(struct turn *turn, void *context);

/* Gives each thread a turn at each chunk of `total`. False if the task has failed. */
bool scatter_in_turns(struct cpu_scatter *scatter, uint64_t total, turn_work *work, void *context);

void findings_add_finisher(struct findings *findings, const struct finisher *finisher);

/* Fails the task on the faults found so far. False if it has failed, on those or otherwise. */
bool scatter_conclude(struct cpu_scatter *scatter);

/* check.c */

/* Extends integers to 64 bits. Returns the greatest, as unsigned. */
uint64_t integers_widen(int type, const void *integers, unsigned count, uint64_t *wide);

/* The slots of a run of updates, or NO_ELEMENT. Unless they are listed, it checks the updates and
 * puts their elements in `room`. */
const uint64_t *scatter_slots(const struct cpu_scatter *scatter, uint64_t begin, unsigned count,
                              uint64_t *room, struct findings *found);

/* Checks all updates, and lists their elements unless `elements` is NULL. This and the next return
 * false if the task has failed. */
bool scatter_check(struct cpu_scatter *scatter, uint64_t *elements);

/* Lists each update's slot, given its element in the changes. */
bool scatter_claim(struct cpu_scatter *scatter);

/* bins.c: the rows of a run of points, or NO_ELEMENT. Returns how many are left out. */
unsigned bin_points(const struct binning *binning, const struct span *points, uint64_t first,
                    unsigned count, uint64_t *rows);

/* words.c: word_of_bits for a run of values, and word_apply for some elements of a dense task. */
void words_of_values(int op, const struct span *values, uint64_t begin, unsigned count,
                     uint64_t *words);
void words_apply(const struct task *task, const void *words, struct chunk elements, void *values);

/* Each of these three fills in the changes' values. The first may decline, and then returns false
 * with the findings as they were. The last places the changes too. */
bool scatter_add_doubles(struct cpu_scatter *scatter);
void scatter_fold(struct cpu_scatter *scatter);
void scatter_rows(struct cpu_scatter *scatter);

/* Of the run that starts at `begin`. */
static inline unsigned run_length(uint64_t begin, uint64_t end) {
    return (unsigned)at_most(end - begin, RUN);
}

static inline void prefetch_element(const struct span *target, uint64_t element) {
    if (element < target->count)
        __builtin_prefetch((char *)target->address + element * type_size(target->type));
}

/* A mask, where GCC 11 would turn a conditional into a branch that it cannot vectorise. */
PORTABLE uint64_t all_if(bool condition) { return 0 - (uint64_t)condition; }

/* Casts for magnitudes below WHOLE_LIMIT. AVX2 has none between f64 and 64-bit integers. */
#define WHOLE_LIMIT 0x1p51

PORTABLE double whole_as_double(int64_t whole) {
    return f64_from_bits(f64_to_bits(3 * WHOLE_LIMIT) + (uint64_t)whole) - 3 * WHOLE_LIMIT;
}

PORTABLE int64_t double_as_whole(double whole) {
    return (int64_t)(f64_to_bits(whole + 3 * WHOLE_LIMIT) - f64_to_bits(3 * WHOLE_LIMIT));
}
