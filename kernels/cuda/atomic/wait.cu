/* Brings the report of a large atomic task to the host. */
#include "kernels/cuda/atomic/atomic.cuh"

static __global__ void publish(const struct report *report, struct report *mailbox) {
    if (threadIdx.x < sizeof *report / sizeof(uint64_t))
        ((uint64_t *)mailbox)[threadIdx.x] = ((const uint64_t *)report)[threadIdx.x];
}

const struct report *scatter_wait(struct scatter *scatter) {
    static_assert(sizeof(struct report) <= WARP * sizeof(uint64_t), "one warp publishes it");
    struct report *mailbox = (struct report *)scatter->run->mailbox;
    run_launch(scatter->run, publish, 1, WARP, 0, scatter->report, mailbox);
    return run_wait(scatter->run) ? mailbox : NULL;
}
