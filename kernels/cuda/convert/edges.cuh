/* Which elements of a convert lie in aligned groups, and its last step: the reference converts the
 * few around them, and the tallies become its outcome. */
#pragma once

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/conversion.h"

enum { EDGE_THREADS = 256 };

/* `head` elements, then the groups, then the rest. A copy's elements are bytes. */
struct convert_layout {
    unsigned from, to, lanes; /* bytes in an element, and elements in a group */
    uint64_t count, head, groups;
};

/* Groups start on one of the target's cache lines, and leave a misaligned source its margin. */
PORTABLE struct convert_layout convert_layout_of(const struct task *task) {
    enum { LINE_BYTES = 128 };
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    unsigned from = copies ? 1 : type_size(task->input.type);
    unsigned to = copies ? 1 : type_size(task->output.type);
    unsigned lanes = PACK_BYTES / (from > to ? from : to);
    uint64_t count = copies ? span_bytes(&task->input) : task->input.count;
    unsigned head = (unsigned)(0 - (uintptr_t)task->output.address) % LINE_BYTES / to;
    unsigned margin = ((uintptr_t)task->input.address + head * from) & (lanes * from - 1) ? 4 : 0;
    head = (unsigned)at_most(head < margin ? head + LINE_BYTES / to : head, count);
    return {from, to, lanes, count, head, (count - at_most(head + margin, count)) / lanes};
}

/* All of a block's EDGE_THREADS call it, with a zeroed outcome in shared memory. */
static __device__ __noinline__ void
convert_conclude(const struct task *task, struct tally_slot *slots, struct outcome *outcome) {
    struct convert_layout layout = convert_layout_of(task);
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    uint64_t index = threadIdx.x + (threadIdx.x < layout.head ? 0 : layout.groups * layout.lanes);
    struct tally tally = {};
    if (index < layout.count) {
        uint64_t bits = element_load(task->input.address, layout.from, index);
        struct rounded result =
            copies ? rounded_as(bits, EVENT_NONE) : convert_element(task, bits, index);
        element_store(task->output.address, layout.to, index, result.bits);
        tally_note(&tally, result.event, index);
    }
    if (copies)
        return;
    tally_flush(tally, slots);
    __syncthreads();
    if (tally_conclude(slots, task->recipe.base, outcome)) {
        struct offenders *offenders = &outcome->offenders;
        outcome->status = STATUS_DOES_NOT_FIT;
        offenders->first_type = task->input.type;
        offenders->first_bits = element_load(task->input.address, layout.from,
                                             offenders->first_index - task->recipe.base);
    }
}
