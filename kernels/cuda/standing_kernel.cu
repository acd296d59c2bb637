/* The device's side of the standing kernel. */
#include "kernels/cuda/small.cuh"
#include "kernels/cuda/standing.cuh"

static_assert(BOX_WORDS <= 2 * WARP, "one warp polls a box, two words to a thread");

/* What a block's first warp keeps from one task to the next. */
struct vigil {
    unsigned tag, lived, last_time;
};

static __device__ __forceinline__ unsigned nanoseconds() {
    unsigned time;
    asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(time));
    return time;
}

/* A long gap is another program's turn on the GPU, which is neither idleness nor life. */
static __device__ __forceinline__ unsigned time_passed(struct vigil *vigil) {
    unsigned now = nanoseconds();
    unsigned passed = min(now - vigil->last_time, (unsigned)STANDING_IDLE / 4);
    vigil->last_time = now;
    vigil->lived += passed;
    return passed;
}

/* One statement, so that the two cross the bus together. Later loads of the block see all that was
 * written before the first word was. */
static __device__ __forceinline__ void load_words(const uint64_t *words, uint64_t *first,
                                                  uint64_t *second) {
    asm volatile("ld.relaxed.sys.global.u64 %1, [%3];"
                 "ld.acquire.sys.global.u64 %0, [%2];"
                 : "=l"(*first), "=l"(*second)
                 : "l"(&words[min(threadIdx.x, BOX_WORDS - 1)]),
                   "l"(&words[min(threadIdx.x + WARP, BOX_WORDS - 1)])
                 : "memory");
}

static __device__ __forceinline__ void unpack(struct task *task, unsigned index, uint64_t word) {
#pragma unroll
    for (unsigned k = 0; k < BOX_WORD_BYTES; k++)
        if (index * BOX_WORD_BYTES + k < sizeof *task)
            ((char *)task)[index * BOX_WORD_BYTES + k] = (char)(word >> 8 * k);
}

/* The first warp waits for a task. Returns false if the kernel is to end instead. */
static __device__ __forceinline__ bool await_task(const struct standing_launch &launch,
                                                  struct vigil *kept, struct task *task) {
    volatile struct standing_state *state = launch.state;
    const uint64_t *words = launch.page->boxes[blockIdx.x].words;
    struct vigil vigil = *kept;
    unsigned tag = (vigil.tag + 1) % 256;
    for (unsigned idle = 0, seen = 0;;) {
        idle += time_passed(&vigil);
        unsigned ending = state->ending, taken = state->taken;
        uint64_t first, second;
        load_words(words, &first, &second);
        idle = taken == seen ? idle : 0;
        seen = taken;
        bool posted =
            __all_sync(FULL_WARP, first >> BOX_TAG_SHIFT == tag && second >> BOX_TAG_SHIFT == tag);
        if (__any_sync(FULL_WARP, ending == launch.generation || vigil.lived > STANDING_LIFE ||
                                      (!posted && idle > STANDING_IDLE)))
            break;
        if (posted) {
            unpack(task, threadIdx.x, first);
            unpack(task, threadIdx.x + WARP, second);
            *kept = {tag, vigil.lived, vigil.last_time};
            return true;
        }
    }
    state->tags[blockIdx.x] = (uint8_t)vigil.tag;
    state->ending = launch.generation;
    *(volatile unsigned *)&launch.page->ending = launch.generation;
    return false;
}

static __device__ __forceinline__ bool writes_to_host(const struct task *task) {
    return task->output.memory == MEMORY_HOST || task->fetch.memory == MEMORY_HOST ||
           task->aux.memory == MEMORY_HOST;
}

static __device__ __forceinline__ void answer(struct box *box, unsigned tag,
                                              const struct task *task, struct outcome *outcome,
                                              uint64_t result) {
    bool tells = outcome_tells(outcome);
    if (tells)
        box->outcome = *outcome;
    if (tells || (writes_to_host(task) && !result_is_in_answer(task)))
        __threadfence_system();
    else if (!result_is_in_answer(task))
        __threadfence();
    uint64_t high = (uint64_t)tag << BOX_TAG_SHIFT | (tells ? ANSWER_HAS_OUTCOME : 0);
    asm volatile("st.volatile.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(box->answer), "l"(high | (uint32_t)result), "l"(high | result >> 32)
                 : "memory");
}

/* With few blocks it can have more registers, and a spill is slow after a poll. */
static __global__ void __launch_bounds__(FUSED_THREADS, 2)
    standing_kernel(const __grid_constant__ struct standing_launch launch) {
    __shared__ struct task task;
    __shared__ struct outcome outcome;
    __shared__ uint64_t result;
    __shared__ struct vigil vigil;
    if (!threadIdx.x)
        vigil = {launch.state->tags[blockIdx.x], 0, nanoseconds()};
    for (;;) {
        bool posted = false;
        if (threadIdx.x < WARP) {
            __syncwarp();
            clear_outcome(&outcome);
            posted = await_task(launch, &vigil, &task);
            __syncwarp();
            if (posted && !threadIdx.x && result_is_in_answer(&task))
                task.output.address = &result;
        }
        if (!__syncthreads_or(posted))
            return;
        run_small(&task, &outcome, launch.plans);
        deliver_output(&task, &outcome);
        if (!threadIdx.x) {
            answer(&launch.page->boxes[blockIdx.x], vigil.tag, &task, &outcome, result);
            atomicAdd(&launch.state->taken, 1);
        }
    }
}

cudaError_t standing_kernel_load() {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, (const void *)standing_kernel);
}

cudaError_t standing_kernel_start(struct standing_launch *launch, cudaStream_t queue) {
    void *arguments[] = {launch};
    cudaLaunchConfig_t shape = {BOXES, FUSED_THREADS, 0, queue};
    return cudaLaunchKernelExC(&shape, (const void *)standing_kernel, arguments);
}
