/* A small convert, by the reference, from one stage in shared memory to another. */
#pragma once

#include "kernels/cuda/stage.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/conversion.h"

static bool convert_fusable(const struct task *task) {
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    return span_bytes(&task->input) <= 64 << 10 && (copies || task->input.count <= 16 << 10);
}

static __device__ __noinline__ void convert_fused(const struct task *shared_task,
                                                  struct outcome *outcome, void *shared) {
    const struct task task = *shared_task; /* in registers, so that the types' traits are too */
    const char *source = (const char *)task.input.address;
    char *target = (char *)task.output.address;
    unsigned count = (unsigned)task.input.count;
    unsigned from = type_size(task.input.type);
    unsigned to = type_size(task.output.type);
    bool copies = conversion_is_copy(task.input.type, task.output.type);
    if (copies && (source - target) % PACK_BYTES == 0)
        return block_copy(target, source, count * from);

    char *inputs = stage_for(shared, source);
    char *outputs = stage_for((char *)shared + STAGE_ROOM, target);
    unsigned capacity = STAGE_BYTES / max(from, to);
    struct tally tally = {};
    uint64_t offender = 0;
    for (unsigned first = 0; first < count; first += capacity) {
        unsigned staged = min(capacity, count - first);
        block_copy(inputs, source + first * from, staged * from);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < staged; i += FUSED_THREADS) {
            uint64_t bits = element_load(inputs, from, i);
            struct rounded result =
                copies ? rounded_as(bits, EVENT_NONE) : convert_element(&task, bits, first + i);
            element_store(outputs, to, i, result.bits);
            offender = tally.offending ? offender : bits;
            tally_note(&tally, result.event, first + i);
        }
        __syncthreads();
        block_copy(target + first * to, outputs, staged * to);
    }
    if (tally_report(tally, task.recipe.base, outcome)) {
        outcome->status = STATUS_DOES_NOT_FIT;
        outcome->offenders.first_bits = offender;
        outcome->offenders.first_type = task.input.type;
    }
}
