/* The two loops of a fill, for a grid or for one block: `thread` is one of `threads`. */
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/fill.h"

/* Elements that all get the same bits, which `bits` holds side by side. */
struct constant_fill {
    char *target;
    uint64_t bits, stride;
    unsigned count;
    int type;
};

/* Of elements [first, first + count) of a task. */
PORTABLE struct constant_fill constant_fill_of(const struct task *task, uint64_t bits,
                                               uint64_t first, unsigned count) {
    uint64_t stride = task->recipe.stride;
    return {(char *)task->output.address + first * stride * type_size(task->output.type),
            fill_pattern(bits, task->output.type), stride, count, task->output.type};
}

static __device__ __forceinline__ void fill_constant(const struct constant_fill &fill,
                                                     unsigned thread, unsigned threads) {
    unsigned size = type_size(fill.type);
    if (fill.stride > 1) {
        for (unsigned i = thread; i < fill.count; i += threads)
            element_store(fill.target, size, i * fill.stride, fill.bits);
        return;
    }
    struct split split = split_array(fill.target, fill.count, size);
    for (unsigned i = thread; i < split.packs; i += threads)
        pack_store(fill.target + split.head * size, i, pack<uint64_t>{{fill.bits, fill.bits}});
    if (thread < split.head + split.tail)
        element_store(fill.target, size, split_loose_index(split, fill.count, thread), fill.bits);
}

/* Elements [first, first + count) of a fill that varies. It can count events without writing. */
static __device__ __forceinline__ struct tally
fill_varying(const struct task *task, const struct filling *filling, bool writes, uint64_t first,
             unsigned count, unsigned thread, unsigned threads) {
    struct tally tally = {};
    unsigned size = type_size(task->output.type);
    for (unsigned i = thread; i < count; i += threads) {
        struct rounded element = fill_element(filling, &task->recipe, first + i);
        tally_note(&tally, element.event, first + i);
        if (writes)
            element_store(task->output.address, size, (first + i) * task->recipe.stride,
                          element.bits);
    }
    return tally;
}
