#include "kernels/cuda/conclude.cuh"

/* A kernel follows a kernel sooner than the copy engine does. */
static __global__ void conclude_alone(const __grid_constant__ struct task task,
                                      struct scratch scratch, struct outcome *mailbox) {
    post_outcome(mailbox, [&](struct outcome *outcome) { conclude(&task, scratch, outcome); });
}

void run_conclude(struct run *run, struct scratch scratch) {
    run_launch(run, conclude_alone, 1, FUSED_THREADS, 0, *run->task, scratch,
               (struct outcome *)run->mailbox);
    run_take_outcome(run);
}
