/* A large atomic task between its steps. prepare.cu puts its operands in device memory and
 * gives each update a slot; fold.cu or fetch.cu works out the new values, or rows.cu does both;
 * atomic.cu copies them to the target unless the report has a fault. */
#pragma once

#include <algorithm>

#include "kernels/cuda/atomic/device.cuh"

enum {
    ATOMIC_THREADS = 256,
    ATOMIC_CHUNK = 1 << 24,      /* updates or slots in one launch */
    ATOMIC_HOST_CHUNK = 1 << 20, /* where each crosses PCIe */
};

struct scatter {
    struct run *run;
    struct task task; /* once prepared, its values are in value_type */
    uint64_t updates;
    struct span listed;     /* each update's slot; one that is out of range is skipped */
    bool unchecked;         /* `listed` is the index operand, and none has looked at it yet */
    bool surveyed;          /* the report has the values' extremes */
    struct changes changes; /* without values where they go straight to the target */
    struct report *report;
    bool target_changing; /* so the watcher is no longer asked */
};

#define EACH_IN_GRID(at, range)                                                                    \
    EACH_TOGETHER (at, (range).begin + blockIdx.x * blockDim.x + threadIdx.x, (range).end,         \
                   gridDim.x * blockDim.x)

/* Asks the watcher if there is `more` to do and the target is unchanged. Returns run_ok. */
static inline bool scatter_proceed(struct scatter *scatter, bool more) {
    return more && !scatter->target_changing ? run_next_chunk(scatter->run) : run_ok(scatter->run);
}

/* Calls launch(blocks, range) for each chunk; `memory` is the slowest that it touches. */
template <class Launch>
void for_chunks(struct scatter *scatter, uint64_t total, int memory, Launch launch) {
    bool host = memory == MEMORY_HOST;
    uint64_t chunk = host ? ATOMIC_HOST_CHUNK : ATOMIC_CHUNK;
    uint64_t most_blocks = device_limits.multiprocessors * (host ? 2 : 32);
    for (uint64_t begin = 0; begin < total && scatter_proceed(scatter, begin); begin += chunk) {
        uint64_t count = std::min(chunk, total - begin);
        launch((unsigned)std::min(divide_up(count, ATOMIC_THREADS), most_blocks),
               range{begin, begin + count});
    }
}

/* The report as it stands once all that is queued has run. NULL if the task has failed. */
const struct report *scatter_wait(struct scatter *scatter);

/* Gives the changes their memory. With `in_place` their values go straight to the target. */
void scatter_place_changes(struct scatter *scatter, uint64_t count, bool dense, bool in_place);

/* With any edges in device memory. */
struct binning scatter_binning(struct scatter *scatter);

/* Runs a task that is no larger than a medium one, in one kernel. False for any other. */
bool scatter_at_once(struct scatter *scatter);

/* Works out the changes of an add of wide rows. False if the task must go the general way. */
bool scatter_rows(struct scatter *scatter);

void scatter_prepare(struct scatter *scatter);

/* The slower of the memories that the updates are read from. */
static inline int scatter_updates_memory(const struct scatter *scatter) {
    bool host = scatter->listed.memory == MEMORY_HOST || scatter->task.input.memory == MEMORY_HOST;
    return host ? MEMORY_HOST : MEMORY_DEVICE;
}

/* The extremes of values whose type needs a survey. Waits for the device. */
struct extremes scatter_survey(struct scatter *scatter);

void scatter_fold(struct scatter *scatter);

void scatter_fetch(struct scatter *scatter);
