/* The fused kernel: many tasks of any kinds, each in one block. */
#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/fused_launch.cuh"
#include "kernels/cuda/small.cuh"

enum { TASK_WORDS = sizeof(struct task) / sizeof(uint64_t) };

/* Of progress.ended: its tasks count from the low bits, and those that failed from here. */
enum { FAILED_TASK = 1 << 16 };

/* Waits for the earlier waves, whose blocks start first. Returns whether they all succeeded. */
static __device__ __forceinline__ bool await_wave(const struct fused_launch &launch,
                                                  unsigned after) {
    struct gate gate = {&launch.progress->failed, launch.first_serial, after};
    bool shut = gate_is_shut(gate);
    unsigned ended = 0;
    while (gridDim.x > 1 && after > launch.settled && ended % FAILED_TASK < after - launch.begin)
        ended = count_acquire(&launch.progress->ended);
    return !(ended < FAILED_TASK ? shut : gate_is_shut(gate));
}

/* Starts to copy a task, so that it can arrive while the kernel or the task before it runs. */
static __device__ __forceinline__ void fetch_task(struct task *to, const struct task *from) {
    if (threadIdx.x < TASK_WORDS)
        __pipeline_memcpy_async((uint64_t *)to + threadIdx.x, (const uint64_t *)from + threadIdx.x,
                                sizeof(uint64_t));
    __pipeline_commit();
}

/* The last task to end tells the host, which saves it a call into the driver. */
static __device__ __forceinline__ void end_task(const struct fused_launch &launch, unsigned index,
                                                const struct outcome *outcome) {
    if (outcome)
        launch.outcomes[index] = *outcome;
    bool failed = outcome && outcome->status;
    if (failed)
        launch.progress->failed = launch.first_serial + index;
    if (gridDim.x > 1) {
        unsigned before;
        asm volatile("atom.release.gpu.add.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(&launch.progress->ended), "r"(failed ? FAILED_TASK + 1 : 1)
                     : "memory");
        if (before % FAILED_TASK != launch.end - launch.begin - 1)
            return;
        launch.progress->ended = 0;
    } else if (index + 1 < launch.end) {
        return;
    }
    if (launch.ended) {
        __threadfence_system();
        *launch.ended = launch.first_serial;
    }
}

static __global__ void __launch_bounds__(FUSED_THREADS, 3)
    fused_kernel(const __grid_constant__ struct fused_launch launch) {
    __shared__ struct task tasks[2];
    __shared__ struct scratch scratch;
    __shared__ struct outcome outcome;
    unsigned index = launch.begin + blockIdx.x;
    if (blockIdx.x)
        fetch_task(tasks, &launch.tasks[index]);
    else if (threadIdx.x < TASK_WORDS)
        ((uint64_t *)tasks)[threadIdx.x] = ((const uint64_t *)&launch.first_task)[threadIdx.x];
    if (threadIdx.x == FUSED_THREADS - 1 && launch.scratches) /* each block then has one task */
        scratch = blockIdx.x ? launch.scratches[index] : launch.first_scratch;
    await_last_kernel();
    if (gridDim.x == 1 && launch.end - index > 1) /* in one trip: loads wait behind a slow one */
        block_copy((char *)&launch.nearby[index], (const char *)&launch.tasks[index],
                   (launch.end - index) * sizeof(struct task));

    for (unsigned turn = 0; index < launch.end; index += gridDim.x, turn ^= 1) {
        const struct task *task = &tasks[turn];
        __pipeline_wait_prior(0);
        __syncthreads();
        if (index + gridDim.x < launch.end)
            fetch_task(&tasks[turn ^ 1], &launch.nearby[index + gridDim.x]);
        clear_outcome(&outcome);
        if (__syncthreads_or(!threadIdx.x && (!task->after || await_wave(launch, task->after))))
            finish_task(task, &scratch, &outcome, launch.plans);
        if (threadIdx.x == 0)
            end_task(launch, index, outcome_tells(&outcome) ? &outcome : NULL);
    }
}

bool fused_takes(const struct task *task) { return is_small(task); }

void fused_start(struct run *run, const struct fused_launch *launch, unsigned blocks) {
    run_launch(run, fused_kernel, blocks, FUSED_THREADS, 0, *launch);
}

cudaError_t fused_load() {
    cudaFuncAttributes attributes = {};
    cudaError_t error = cudaFuncGetAttributes(&attributes, fused_kernel);
    device_limits.overlaps_kernels = attributes.ptxVersion >= 90;
    return error;
}
