/* A small convert, from one stage in shared memory to another. */
#pragma once

#include "kernels/cuda/convert/plans.cuh"
#include "kernels/cuda/stage.cuh"
#include "kernels/cuda/tally.cuh"

static inline bool convert_fusable(const struct task *task) {
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    return span_bytes(&task->input) <= 64 << 10 && (copies || task->input.count <= 4 << 10);
}

/* `index` includes the job's base. */
template <class lane>
static __device__ __forceinline__ struct rounded convert_in_lane(const struct conversion *plan,
                                                                 lane bits, uint64_t index) {
    using logic = lanes_of<lane>;
    lane random = plan->stochastic ? logic::lane_random(plan, index) : 0;
    lane carrier = logic::lane_decode(plan, plan->decoder, bits, random);
    auto encoded = logic::lane_encode(plan, plan->encoder, carrier, random);
    if (!encoded.exceptional)
        return rounded_as(encoded.bits, encoded.flushed ? EVENT_FLUSHED : EVENT_NONE);
    return rounded_as(logic::lane_exception(plan, plan->encoder, carrier),
                      !logic::lane_is_out_of_range(plan, carrier) ? EVENT_NONE
                      : plan->fails                               ? EVENT_OVERFLOW
                                                                  : EVENT_CLAMPED);
}

static __device__ __noinline__ void convert_fused(const struct task *task, struct outcome *outcome,
                                                  void *shared, const struct conversion *plans) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
#endif
    const char *source = (const char *)task->input.address;
    char *target = (char *)task->output.address;
    unsigned count = (unsigned)task->input.count;
    unsigned from = type_size(task->input.type);
    unsigned to = type_size(task->output.type);
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    if (copies && (source - target) % PACK_BYTES == 0)
        return block_copy(target, source, count * from);

    struct conversion *plan = (struct conversion *)((char *)shared + 2 * STAGE_ROOM);
    const uint64_t *plan_words =
        (const uint64_t *)&plans[plan_index(task->input.type, task->output.type, &task->recipe)];
    bool is_seed = threadIdx.x == offsetof(struct conversion, seed) / sizeof(uint64_t);
    unsigned word = min(threadIdx.x, (unsigned)(sizeof *plan / sizeof(uint64_t)) - 1);
    uint64_t plan_word = is_seed ? task->recipe.seed : plan_words[word];

    char *inputs = stage_for(shared, source);
    char *outputs = stage_for((char *)shared + STAGE_ROOM, target);
    unsigned capacity = STAGE_BYTES / max(from, to);
    uint64_t base = task->recipe.base;
    struct tally tally = {};
    uint64_t offender = 0;
    for (unsigned first = 0; first < count; first += capacity) {
        unsigned staged = min(capacity, count - first);
        block_copy(inputs, source + first * from, staged * from);
        if (!first && word == threadIdx.x)
            ((uint64_t *)plan)[word] = plan_word;
        __syncthreads();
        for (unsigned i = threadIdx.x; i < staged; i += FUSED_THREADS) {
            uint64_t bits = element_load(inputs, from, i);
            struct rounded result = plan->wide
                                        ? convert_in_lane<uint64_t>(plan, bits, base + first + i)
                                        : convert_in_lane<uint32_t>(plan, bits, base + first + i);
            element_store(outputs, to, i, result.bits);
            if (result.event) {
                offender = tally.offending ? offender : bits;
                tally_note(&tally, result.event, first + i);
            }
        }
        __syncthreads();
        block_copy(target + first * to, outputs, staged * to);
    }
    if (tally_report(tally, base, outcome)) {
        outcome->status = STATUS_DOES_NOT_FIT;
        outcome->offenders.first_bits = offender;
        outcome->offenders.first_type = task->input.type;
    }
}
