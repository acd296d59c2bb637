#include "kernels/cuda/tally.cuh"

struct tally_slot *tally_open(struct run *run) {
    void *slots = run_scratch(run, TALLY_BYTES);
    run_memset(run, slots, 0, TALLY_BYTES);
    return (struct tally_slot *)slots;
}

/* A kernel follows a kernel sooner than the copy engine does. */
static __global__ void post_tallies(const struct tally_slot *slots, uint64_t base,
                                    struct outcome *mailbox) {
    post_outcome(mailbox, [&](struct outcome *outcome) { tally_conclude(slots, base, outcome); });
}

bool tally_close(struct run *run, const struct tally_slot *slots) {
    run_launch(run, post_tallies, 1, TALLY_SLOTS, 0, slots, run->task->recipe.base,
               (struct outcome *)run->mailbox);
    run_take_outcome(run);
    return run->outcome->offenders.count;
}

uint64_t fetch_element(struct run *run, const struct span *span, uint64_t index) {
    unsigned size = type_size(span->type);
    run_copy(run, run->mailbox, (const char *)span->address + index * size, size);
    return run_wait(run) ? element_load(run->mailbox, size, 0) : 0;
}
