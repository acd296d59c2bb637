/* One launch for many small tasks of any kinds, a block to each. */
#include <string.h>

#include "kernels/cuda/stream.cuh"

#include "kernels/cuda/atomic/fused.cuh"
#include "kernels/cuda/convert/fused.cuh"
#include "kernels/cuda/fill_fused.cuh"
#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/reduce/fused.cuh"
#include "kernels/cuda/scale/fused.cuh"

extern "C" {
#include "proto/system.h"
}

enum {
    TASK_WORDS = sizeof(struct task) / sizeof(uint64_t),
    OUTCOME_WORDS = sizeof(struct outcome) / sizeof(uint64_t),
};

static const uint64_t QUERY_PERIOD = 200 * MICROSECONDS;

struct fused_launch {
    struct task first; /* here too, to spare a lone job a trip across PCIe */
    const struct task *tasks;
    struct outcome *outcomes; /* zeroed by the host */
    unsigned *finished_blocks;
    volatile unsigned *finished_launch;
    unsigned number;
};

/* The last block to end tells the host, which saves it a call into the driver. */
static __device__ void announce_end(const struct fused_launch *launch) {
    __threadfence_system();
    if (gridDim.x > 1) {
        if (atomicInc(launch->finished_blocks, gridDim.x - 1) != gridDim.x - 1)
            return;
        __threadfence_system();
    }
    *launch->finished_launch = launch->number;
}

static __global__ void __launch_bounds__(FUSED_THREADS, 4)
    fused_kernel(const __grid_constant__ struct fused_launch launch) {
    __shared__ struct task task;
    __shared__ struct outcome outcome;
    __shared__ uint4 shared[FUSED_SHARED_BYTES / sizeof(uint4)];
    const struct task *source = blockIdx.x ? &launch.tasks[blockIdx.x] : &launch.first;
    unsigned word = threadIdx.x;
    if (word < TASK_WORDS)
        ((uint64_t *)&task)[word] = ((const uint64_t *)source)[word];
    if (word < OUTCOME_WORDS)
        ((uint64_t *)&outcome)[word] = 0;
    __syncthreads();

    switch (task.recipe.kind) {
    case KIND_REDUCE:
        reduce_fused(&task, &outcome, shared);
        break;
    case KIND_CONVERT:
        convert_fused(&task, &outcome, shared);
        break;
    case KIND_FILL:
        fill_fused(&task, &outcome, shared);
        break;
    case KIND_ATOMIC:
        atomic_fused(&task, &outcome, shared);
        break;
    default:
        scale_fused(&task, &outcome, shared);
    }
    __syncthreads();

    if (threadIdx.x == 0) {
        const struct tallies *tallies = &outcome.tallies;
        outcome_settle(&outcome);
        if (outcome.status || tallies->clamped || tallies->flushed || tallies->left_out)
            launch.outcomes[blockIdx.x] = outcome;
        announce_end(&launch);
    }
}

static bool fusable(const struct task *task) {
    switch (task->recipe.kind) {
    case KIND_REDUCE:
        return reduce_fusable(task);
    case KIND_CONVERT:
        return convert_fusable(task);
    case KIND_FILL:
        return fill_fusable(task);
    case KIND_ATOMIC:
        return atomic_fusable(task);
    default:
        return scale_fusable(task);
    }
}

static device_code launch_tasks(struct stream *stream, const struct task *tasks,
                                struct outcome *outcomes, uint32_t count) {
    struct fused_launch launch = {
        tasks[0],          tasks, outcomes, stream->finished_blocks, &stream->page->finished_launch,
        ++stream->launches};
    void *arguments[] = {&launch};
    use_device();
    memset(outcomes, 0, count * sizeof *outcomes);
    stream->last_query = clock_read();
    return handled(
        cudaLaunchKernel(fused_kernel, count, FUSED_THREADS, arguments, 0, stream->queue));
}

static device_code poll_launch(struct stream *stream) {
    if (__atomic_load_n(&stream->page->finished_launch, __ATOMIC_ACQUIRE) == stream->launches)
        return 0;
    uint64_t now = clock_read();
    if (now - stream->last_query < QUERY_PERIOD) /* only a fault needs a query */
        return DEVICE_BUSY;
    stream->last_query = now;
    cudaError_t error = cudaStreamQuery(stream->queue);
    return error == cudaErrorNotReady ? DEVICE_BUSY : handled(error);
}

device_code fused_open(struct backend *backend) {
    backend->fusable = fusable;
    backend->launch = launch_tasks;
    backend->poll = poll_launch;
    cudaFuncAttributes attributes; /* loads the kernel, or finds that none suits this GPU */
    return handled(cudaFuncGetAttributes(&attributes, (const void *)fused_kernel));
}
