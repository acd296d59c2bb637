/* The standing kernel, which keeps running so that a small task costs no launch, and a medium one
 * no second. Each of its blocks polls a box in pinned memory, where the host posts one task at a
 * time.
 *
 * The kernel ends by itself, so that a daemon that is idle, stopped or dead leaves the GPU to
 * others. A task that is posted too late stays in its box, and the host starts the next generation
 * for it. */
#pragma once

#include "kernels/cuda/reduce/tiling.cuh"
#include "kernels/cuda/run.cuh"

/* A medium task is concluded once its bundles have ended, which is when the count reaches `blocks`.
 */
struct posting {
    struct task task;
    struct scratch scratch;
    const unsigned *blocks_ended; /* see struct gate */
    unsigned blocks;
};

enum {
    BOXES = 8,

    /* A word holds 7 bytes under the posting's tag, so the read that notices a task or an answer
     * has also fetched it, in whatever order the words crossed the bus. */
    BOX_WORD_BYTES = 7,
    BOX_WORDS = (sizeof(struct posting) + BOX_WORD_BYTES - 1) / BOX_WORD_BYTES,
    BOX_TAG_SHIFT = 8 * BOX_WORD_BYTES,

    /* In nanoseconds. Freeing pinned memory and loading a kernel wait for the kernel to end, and
     * another program's turn on the GPU begins then. */
    STANDING_IDLE = 100 * 1000,
    STANDING_LIFE = 1500 * 1000,

    /* Until then it outlasts idleness. Its first task may have waited for another program's turn,
     * and that task's client must wake before it can send the next. */
    STANDING_YOUTH = 400 * 1000,
};

static const uint64_t ANSWER_HAS_OUTCOME = 1ULL << 32;

struct box {
    alignas(128) uint64_t words[BOX_WORDS];
    alignas(128) uint64_t answer[2]; /* each with half of the result, where that comes here */
    struct outcome outcome;
};

/* A lone result that the block itself writes comes back in the answer, which saves a fence across
 * the bus. */
PORTABLE bool result_is_in_answer(const struct task *task) {
    return task->recipe.kind == KIND_REDUCE && task->output.count == 1 &&
           task->output.memory == MEMORY_HOST && (task->size == TASK_SMALL || is_whole(task));
}

/* Pinned. */
struct standing_page {
    struct box boxes[BOXES];
    alignas(128) unsigned ending; /* the generation that has begun to end */
};

/* On the device. */
struct standing_state {
    unsigned ending;
    unsigned taken; /* tasks, by all blocks */
    uint8_t tags[BOXES];
};

struct standing_launch {
    struct standing_page *page;
    struct standing_state *state;
    const struct conversion *plans;
    unsigned generation;
};

cudaError_t standing_kernel_load();
cudaError_t standing_kernel_start(struct standing_launch *launch, cudaStream_t queue);
