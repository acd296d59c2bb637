/* How the host starts the fused kernel. */
#pragma once

#include "kernels/cuda/bundle.cuh"

/* A stream's words on the device. */
struct progress {
    uint64_t failed;       /* see struct gate */
    unsigned blocks_ended; /* likewise; it only grows, and wraps */
    unsigned ended;        /* tasks of the running kernel; 0 between kernels */
};

/* Tasks `begin` to `end` have a block each, or all have the only one. It runs a small task, and
 * concludes a medium one. */
struct fused_launch {
    const struct task *tasks;
    struct task *nearby;             /* room for them on the device, which the only block uses */
    const struct scratch *scratches; /* of the medium tasks; NULL if there are none */
    struct outcome *outcomes;        /* zeroed by the host */
    const struct conversion *plans;
    unsigned begin, end;
    unsigned settled;       /* so many tasks have done their work before the kernel starts */
    struct task first_task; /* here too, to spare a lone task a trip across PCIe */
    struct scratch first_scratch;

    struct progress *progress;
    uint64_t first_serial;    /* of tasks[0] */
    volatile uint64_t *ended; /* gets first_serial when all is done; NULL if more kernels follow */
};

bool fused_takes(const struct task *task);
void fused_start(struct run *run, const struct fused_launch *launch, unsigned blocks);

/* Loads the kernel, or finds that none suits this GPU. */
cudaError_t fused_load();
