/* The usual small add, f32 or f64 into its own type, in a fraction of the steps that fused.cuh
 * takes. The updates of an element are linked in a list, which one thread sums in doubles.
 * If anything is unusual it changes nothing, and the task goes the general way. */
#pragma once

#include "kernels/cuda/atomic/device.cuh"
#include "kernels/cuda/fused.cuh"

enum { QUICK_ROUNDS = 4, QUICK_UPDATES = QUICK_ROUNDS * FUSED_THREADS };
enum { LONGEST_LIST = 128 }; /* the general way is quicker for an element with more updates */

struct quick_add {
    /* Each update's value; and then for the last of an element, its new bits. */
    uint64_t values[QUICK_UPDATES];
    uint64_t remainders[QUICK_UPDATES];

    /* A hash table of elements plus one, each with its last update plus one. */
    unsigned keys[2 * QUICK_UPDATES], lasts[2 * QUICK_UPDATES];
    uint16_t earlier[QUICK_UPDATES]; /* the element's update before, plus one */
    uint16_t places[QUICK_UPDATES];  /* in the table, for each element */
    unsigned elements;
};

static_assert(sizeof(struct quick_add) <= FUSED_SHARED_BYTES, "it is all that a block has");

/* Returns whether all of this thread's indices are in range. */
template <class Bits>
static __device__ __forceinline__ bool quick_add_link(const struct task *task,
                                                      struct quick_add *block) {
    unsigned updates = (unsigned)task->index.count, size = 2 * updates;
    uint64_t indices[QUICK_ROUNDS] = {};
    Bits values[QUICK_ROUNDS] = {};
#pragma unroll
    for (unsigned round = 0; round < QUICK_ROUNDS; round++) {
        unsigned update = round * FUSED_THREADS + threadIdx.x;
        if (update >= updates)
            break;
        indices[round] = type_size(task->index.type) == sizeof(unsigned)
                             ? ((const unsigned *)task->index.address)[update]
                             : ((const uint64_t *)task->index.address)[update];
        values[round] = task->input.memory == MEMORY_SCALAR
                            ? (Bits)task->input.bits
                            : ((const Bits *)task->input.address)[update];
    }
    for (unsigned place = threadIdx.x; place < size; place += FUSED_THREADS)
        block->keys[place] = block->lasts[place] = 0;
    if (!threadIdx.x)
        block->elements = 0;
    __syncthreads();

    bool in_range = true;
#pragma unroll
    for (unsigned round = 0; round < QUICK_ROUNDS; round++) {
        unsigned update = round * FUSED_THREADS + threadIdx.x;
        uint64_t element = listed_slot(task->index.type, indices[round]);
        if (update < updates) {
            unsigned key = (unsigned)element + 1, place = __umulhi(key * 0x9e3779b1U, size), found;
            in_range &= element < task->output.count;
            while ((found = atomicCAS(&block->keys[place], 0U, key)) && found != key)
                place = place + 1 < size ? place + 1 : 0;
            if (!found)
                block->places[atomicAdd(&block->elements, 1U)] = (uint16_t)place;
            block->values[update] = values[round];
            block->earlier[update] = (uint16_t)atomicExch(&block->lasts[place], update + 1);
        }
        __syncwarp();
    }
    return in_range;
}

/* Leaves the results with the element's last update. Returns whether they are usual. */
template <int type>
static __device__ __forceinline__ bool quick_add_finish(const struct task *task,
                                                        struct quick_add *block, unsigned place) {
    unsigned element = block->keys[place] - 1, last = block->lasts[place];
    uint64_t old = element_load(task->output.address, type_size(type), element);
    uint64_t remainder = task->remainders.kept
                             ? remainder_load(&task->remainders, type_size(type), element, old)
                             : 0;
    struct short_sum sum = short_sum_empty();
    unsigned update = last;
    for (unsigned taken = 0; update && taken < LONGEST_LIST; taken++) {
        short_sum_add(&sum, value_as_double(type, block->values[update - 1]));
        update = block->earlier[update - 1];
    }
    sum.lost |= update != 0;
    struct finished result;
    bool usual = finish_short_sum(task, type, sum, old, remainder, &result);
    result = finished_within_limits(task, type, result);
    block->values[last - 1] = result.bits;
    block->remainders[last - 1] = result.remainder;
    return usual && result.event == EVENT_NONE && result.remainder != NO_ROOM;
}

template <int type>
static __device__ __forceinline__ void quick_add_commit(const struct task *task,
                                                        struct quick_add *block) {
    struct changes changes = {};
    if (task->journal) {
        changes =
            changes_at(task->journal + 1, block->elements, false, atomic_stores_remainders(task));
        if (!threadIdx.x)
            *task->journal = journal_header(&changes, 0);
        for (unsigned slot = threadIdx.x; slot < block->elements; slot += FUSED_THREADS) {
            unsigned place = block->places[slot], last = block->lasts[place] - 1;
            changes.elements[slot] = block->keys[place] - 1;
            changes_store(&changes, type_size(type), slot, block->values[last],
                          block->remainders[last]);
        }
        journal_stamp_for_block(task);
    }
    for (unsigned slot = threadIdx.x; slot < block->elements; slot += FUSED_THREADS) {
        unsigned place = block->places[slot], last = block->lasts[place] - 1;
        element_commit(task, type_size(type), block->keys[place] - 1, block->values[last],
                       changes.remainders ? &block->remainders[last] : NULL);
    }
}

/* For a plain_add_type of f32 or f64. All threads call it. Returns whether the task is done. */
template <int type, class Bits>
static __device__ __noinline__ bool quick_add_run(const struct task *task, void *shared) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
#endif
    struct quick_add *block = (struct quick_add *)shared;
    if (task->recipe.round != ROUND_NEAREST || task->index.count > QUICK_UPDATES ||
        task->index.count > LONGEST_LIST * task->output.count ||
        !__syncthreads_and(quick_add_link<Bits>(task, block)))
        return false;
    bool usual = true;
    EACH_TOGETHER (slot, threadIdx.x, block->elements, FUSED_THREADS)
        usual &= quick_add_finish<type>(task, block, block->places[slot]);
    if (!__syncthreads_and(usual))
        return false;
    quick_add_commit<type>(task, block);
    return true;
}
