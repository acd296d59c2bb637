#include "kernels/cuda/conclude.cuh"

/* A kernel follows a kernel sooner than the copy engine does. */
static __global__ void conclude_alone(const __grid_constant__ struct task task,
                                      struct scratch scratch, struct outcome *mailbox) {
    __shared__ struct outcome outcome;
    if (!threadIdx.x)
        outcome = {};
    __syncthreads();
    conclude(&task, scratch, &outcome);
    if (!threadIdx.x)
        *mailbox = outcome;
}

void run_conclude(struct run *run, struct scratch scratch) {
    run_launch(run, conclude_alone, 1, FUSED_THREADS, 0, *run->task, scratch,
               (struct outcome *)run->mailbox);
    if (run_wait(run))
        *run->outcome = *(const struct outcome *)run->mailbox;
}
