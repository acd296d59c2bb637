/* The host's side of the standing kernel. Only the daemon's loop calls it. */
#include <string.h>

#include "kernels/cuda/standing.cuh"
#include "kernels/cuda/stream.cuh"
#include "proto/number.h"

enum { ALL_BOXES = (1 << BOXES) - 1 };

static struct {
    struct standing_launch launch;
    cudaStream_t queue;
    uint8_t tags[BOXES];
    unsigned busy_boxes;
    unsigned buffers_known; /* buffers_made when the kernel started */
    uint64_t tasks;
} standing;

device_code standing_open(const struct conversion *plans) {
    struct standing_launch *launch = &standing.launch;
    launch->plans = plans;
    RETURN_ON_ERROR(standing_kernel_load());
    RETURN_ON_ERROR(queue_create(true, &standing.queue));
    RETURN_ON_ERROR(cudaHostAlloc((void **)&launch->page, sizeof *launch->page, 0));
    memset(launch->page, 0, sizeof *launch->page);
    RETURN_ON_ERROR(
        memory_allocate((void **)&launch->state, sizeof *launch->state, cudaStreamPerThread));
    return memory_zero(launch->state, sizeof *launch->state);
}

bool standing_is_up() {
    return __atomic_load_n(&standing.launch.page->ending, __ATOMIC_RELAXED) !=
           standing.launch.generation;
}

/* The new generation begins when the old one has ended, since they share a queue. */
static device_code keep_up() {
    if (standing_is_up())
        return 0;
    struct standing_launch next = standing.launch;
    next.generation++;
    standing.buffers_known = buffers_made;
    use_device();
    RETURN_ON_ERROR(standing_kernel_start(&next, standing.queue));
    standing.launch = next;
    return 0;
}

static void post(unsigned box, const struct posting &posting) {
    char bytes[BOX_WORDS * BOX_WORD_BYTES + 1] = {};
    memcpy(bytes, &posting, sizeof posting);
    uint64_t tag = ++standing.tags[box];
    for (unsigned k = 0; k < BOX_WORDS; k++) {
        uint64_t word;
        memcpy(&word, bytes + k * BOX_WORD_BYTES, sizeof word);
        __atomic_store_n(&standing.launch.page->boxes[box].words[k],
                         word << 8 >> 8 | tag << BOX_TAG_SHIFT, __ATOMIC_RELEASE);
    }
}

/* CUDA does not promise a kernel any memory that is newer than its launch. */
bool standing_can_take(uint32_t count) {
    return (standing.buffers_known == buffers_made || !standing_is_up()) &&
           count <= (uint32_t)__builtin_popcount(ALL_BOXES & ~standing.busy_boxes);
}

device_code standing_post(struct stream *stream, uint32_t count) {
    RETURN_ON_ERROR(keep_up());
    for (uint32_t i = 0; i < count; i++) {
        unsigned box = (unsigned)__builtin_ctz(~standing.busy_boxes);
        post(box, {stream->tasks[i], stream->page->scratches[i], &stream->progress->blocks_ended,
                   stream->counted_blocks});
        standing.busy_boxes |= 1U << box;
        stream->boxes |= 1U << box;
    }
    standing.tasks += count;
    return 0;
}

static bool take_answer(int number, const struct task *task, struct outcome *outcome) {
    const struct box *box = &standing.launch.page->boxes[number];
    uint64_t low = __atomic_load_n(&box->answer[0], __ATOMIC_ACQUIRE);
    uint64_t high = __atomic_load_n(&box->answer[1], __ATOMIC_ACQUIRE);
    if (low >> BOX_TAG_SHIFT != standing.tags[number] || (low ^ high) >> BOX_TAG_SHIFT)
        return false;
    *outcome = {};
    if (low & ANSWER_HAS_OUTCOME)
        *outcome = box->outcome;
    if (result_is_in_answer(task) && !outcome->status)
        element_store(task->output.address, type_size(task->output.type), 0,
                      high << 32 | (uint32_t)low);
    return true;
}

bool standing_collect(unsigned boxes, const struct task *tasks, struct outcome *outcomes) {
    for (unsigned left = boxes; left; left &= left - 1) {
        if (!take_answer(__builtin_ctz(left), tasks++, outcomes++)) {
            keep_up(); /* tried again until it works, or standing_error finds the device lost */
            return false;
        }
    }
    standing.busy_boxes &= ~boxes;
    return true;
}

device_code standing_error() {
    cudaError_t error = cudaStreamQuery(standing.queue);
    return error == cudaErrorNotReady ? 0 : handled(error);
}

uint64_t standing_tasks() { return standing.tasks; }
