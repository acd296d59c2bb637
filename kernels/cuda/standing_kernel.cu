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

static __device__ __forceinline__ void unpack(struct posting *posting, unsigned index,
                                              uint64_t word) {
#pragma unroll
    for (unsigned k = 0; k < BOX_WORD_BYTES; k++)
        if (index * BOX_WORD_BYTES + k < sizeof *posting)
            ((char *)posting)[index * BOX_WORD_BYTES + k] = (char)(word >> 8 * k);
}

static __device__ __forceinline__ bool time_is_up(const struct standing_launch &launch,
                                                  const struct vigil &vigil, unsigned ending) {
    return ending == launch.generation || vigil.lived > STANDING_LIFE;
}

/* The wait is brief, since those blocks may have no room on the GPU until this kernel ends. */
static __device__ __forceinline__ bool await_bundles(const struct standing_launch &launch,
                                                     const struct posting *posting,
                                                     struct vigil *vigil) {
    for (unsigned waited = 0;; waited += time_passed(vigil)) {
        unsigned ending = *(volatile unsigned *)&launch.state->ending;
        if (__all_sync(FULL_WARP, count_acquire(posting->blocks_ended) == posting->blocks))
            return true;
        if (__any_sync(FULL_WARP, time_is_up(launch, *vigil, ending) || waited > STANDING_IDLE))
            return false;
    }
}

/* The first warp waits for a task that can begin. Returns false if the kernel is to end instead. */
static __device__ __forceinline__ bool await_task(const struct standing_launch &launch,
                                                  struct vigil *kept, struct posting *posting) {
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
        bool needless = !posted && idle > STANDING_IDLE && vigil.lived > STANDING_YOUTH;
        if (__any_sync(FULL_WARP, time_is_up(launch, vigil, ending) || needless))
            break;
        if (posted) {
            unpack(posting, threadIdx.x, first);
            unpack(posting, threadIdx.x + WARP, second);
            __syncwarp();
            if (posting->task.size == TASK_MEDIUM && !await_bundles(launch, posting, &vigil))
                break;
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
    else if (!result_is_in_answer(task) || task->size == TASK_MEDIUM) /* for its scratch */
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
    __shared__ struct posting posting;
    __shared__ struct outcome outcome;
    __shared__ uint64_t result;
    __shared__ struct vigil vigil;
    struct task &task = posting.task;
    if (!threadIdx.x)
        vigil = {launch.state->tags[blockIdx.x], 0, nanoseconds()};
    for (;;) {
        bool posted = false;
        if (threadIdx.x < WARP) {
            __syncwarp();
            clear_outcome(&outcome);
            posted = await_task(launch, &vigil, &posting);
            __syncwarp();
            if (posted && !threadIdx.x && result_is_in_answer(&task))
                task.output.address = &result;
        }
        if (!__syncthreads_or(posted))
            return;
        finish_task(&task, &posting.scratch, &outcome, launch.plans);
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
