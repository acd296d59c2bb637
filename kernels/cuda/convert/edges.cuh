/* Which elements of a convert lie in aligned groups, and its last step: the reference converts the
 * few around them, and the tallies become its outcome. */
#pragma once

#include "kernels/cuda/fused.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/element/conversion.h"

/* `head` elements, then the groups, then the rest. A copy's elements are bytes. */
struct convert_layout {
    unsigned from, to, width; /* bytes in an element, and elements in a group */
    uint64_t count, head, groups;
};

/* Groups start on one of the target's cache lines, and leave a misaligned source its margin. */
PORTABLE struct convert_layout convert_layout_of(const struct task *task) {
    enum { LINE_BYTES = 128 };
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    unsigned from = copies ? 1 : type_size(task->input.type);
    unsigned to = copies ? 1 : type_size(task->output.type);
    unsigned width = PACK_BYTES / (from > to ? from : to);
    uint64_t count = copies ? span_bytes(&task->input) : task->input.count;
    unsigned head = (unsigned)(0 - (uintptr_t)task->output.address) % LINE_BYTES / to;
    unsigned margin = ((uintptr_t)task->input.address + head * from) & (width * from - 1) ? 4 : 0;
    head = (unsigned)at_most(head < margin ? head + LINE_BYTES / to : head, count);
    return {from, to, width, count, head, (count - at_most(head + margin, count)) / width};
}

static __device__ __noinline__ void
convert_conclude(const struct task *task, struct tally_scratch *scratch, struct outcome *outcome) {
    uint64_t veto = task->checks_first ? scratch->veto : 0;
    struct convert_layout layout = convert_layout_of(task);
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    uint64_t index = threadIdx.x + (threadIdx.x < layout.head ? 0 : layout.groups * layout.width);
    struct tally tally = {};
    if (index < layout.count) {
        uint64_t bits = element_load(task->input.address, layout.from, index);
        struct rounded result =
            copies ? rounded_as(bits, EVENT_NONE) : convert_element(task, bits, index);
        if (!veto)
            element_store(task->output.address, layout.to, index, result.bits);
        tally_note(&tally, result.event, index);
    }
    if (copies)
        return;
    tally_flush(tally, scratch->slots);
    __syncthreads();
    struct offenders *offenders = &outcome->offenders;
    if (!tally_conclude(scratch->slots, task->recipe.base, outcome)) {
        if (!veto || threadIdx.x)
            return;
        offenders->count = 1; /* the input has changed between the passes */
        offenders->first_index = task->recipe.base + ~veto;
    }
    outcome->status = STATUS_DOES_NOT_FIT;
    outcome->wrote_nothing = veto;
    offenders->first_type = task->input.type;
    offenders->first_bits =
        element_load(task->input.address, layout.from, offenders->first_index - task->recipe.base);
}
