/* A small convert: a few elements to a thread at a time, by a plan that is read at run time. */
#pragma once

#include "kernels/cuda/block_copy.cuh"
#include "kernels/cuda/constant_type.cuh"
#include "kernels/cuda/convert/plans.cuh"
#include "kernels/cuda/tally.cuh"

static inline bool convert_fusable(const struct task *task) {
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    return span_bytes(&task->input) <= 64 << 10 && (copies || task->input.count <= 8 << 10);
}

enum { SMALL_CONVERT_DEPTH = 4, SMALL_CONVERT_ROOM = 32 << 10 };

#define EACH_CELL(k) _Pragma("unroll") for (int k = 0; k < SMALL_CONVERT_DEPTH; k++)

/* Element k has index `index + k * FUSED_THREADS`, which includes the job's base. */
template <class cell>
static __device__ __forceinline__ void
convert_cells(const struct conversion *plan, const uint64_t (&inputs)[SMALL_CONVERT_DEPTH],
              uint64_t index, struct rounded (&results)[SMALL_CONVERT_DEPTH]) {
    using logic = cells_of<cell>;
    cell random[SMALL_CONVERT_DEPTH] = {}, carriers[SMALL_CONVERT_DEPTH];
    typename logic::encoded encoded[SMALL_CONVERT_DEPTH];
    if (plan->stochastic)
        EACH_CELL(k)
    random[k] = logic::cell_random(plan, index + k * FUSED_THREADS);
#define AS_DECODING_CELLS(decoder)                                                                 \
    case decoder:                                                                                  \
        EACH_CELL(k)                                                                               \
        carriers[k] = logic::cell_decode(plan, decoder, (cell)inputs[k], random[k]);               \
        break;
    switch (plan->decoder) { DECODERS(AS_DECODING_CELLS) }
#define AS_ENCODING_CELLS(encoder)                                                                 \
    case encoder:                                                                                  \
        EACH_CELL(k)                                                                               \
        encoded[k] = logic::cell_encode(plan, encoder, carriers[k], random[k]);                    \
        break;
    switch (plan->encoder) { ENCODERS(AS_ENCODING_CELLS) }
    EACH_CELL(k) {
        results[k] = rounded_as(encoded[k].bits, encoded[k].flushed ? EVENT_FLUSHED : EVENT_NONE);
        if (encoded[k].exceptional)
            results[k] = rounded_as(logic::cell_exception(plan, plan->encoder, carriers[k]),
                                    !logic::cell_is_out_of_range(plan, carriers[k]) ? EVENT_NONE
                                    : plan->fails                                   ? EVENT_OVERFLOW
                                                  : EVENT_CLAMPED);
    }
}

/* Calls act(size), with the size as a constant. */
template <class Act> static __device__ __forceinline__ void with_size(unsigned size, Act act) {
    size == 4 ? act(4) : size == 2 ? act(2) : size == 1 ? act(1) : act(8);
}

/* Elements [first, end), which begin at `source`. */
static __device__ __forceinline__ void
convert_stretch(const struct task *task, const struct conversion *plan, const char *source,
                unsigned first, unsigned end, struct tally *tally, uint64_t *offender) {
    void *target = task->output.address;
    unsigned from = type_size(task->input.type), to = type_size(task->output.type);
    for (unsigned at = first + threadIdx.x; at < end; at += SMALL_CONVERT_DEPTH * FUSED_THREADS) {
        uint64_t inputs[SMALL_CONVERT_DEPTH];
        with_size(from, [&](unsigned size) INLINED {
            EACH_CELL(k)
            inputs[k] = at + k * FUSED_THREADS < end
                            ? element_load(source, size, at - first + k * FUSED_THREADS)
                            : 0;
        });
        struct rounded results[SMALL_CONVERT_DEPTH];
        if (plan->wide)
            convert_cells<uint64_t>(plan, inputs, task->recipe.base + at, results);
        else
            convert_cells<uint32_t>(plan, inputs, task->recipe.base + at, results);
        with_size(to, [&](unsigned size) INLINED {
            EACH_CELL(k)
            if (at + k * FUSED_THREADS < end)
                element_store(target, size, at + k * FUSED_THREADS, results[k].bits);
        });
        EACH_CELL(k)
        if (results[k].event) { /* never for the zeros past the end */
            *offender = tally->offending ? *offender : inputs[k];
            tally_note(tally, results[k].event, at + k * FUSED_THREADS);
        }
    }
}

static __device__ __noinline__ void convert_fused(const struct task *task, struct outcome *outcome,
                                                  void *shared, const struct conversion *plans) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
    __builtin_assume(__isShared(task));
#endif
    const char *source = (const char *)task->input.address;
    char *target = (char *)task->output.address;
    unsigned count = (unsigned)task->input.count;
    unsigned from = type_size(task->input.type);
    bool copies = conversion_is_copy(task->input.type, task->output.type);
    if (copies && (source - target) % PACK_BYTES == 0)
        return block_copy(target, source, count * from);

    struct conversion *plan = (struct conversion *)shared;
    const uint64_t *words =
        (const uint64_t *)&plans[plan_index(task->input.type, task->output.type, &task->recipe)];
    bool is_seed = threadIdx.x == offsetof(struct conversion, seed) / sizeof(uint64_t);
    if (threadIdx.x < sizeof *plan / sizeof(uint64_t))
        ((uint64_t *)plan)[threadIdx.x] = is_seed ? task->recipe.seed : words[threadIdx.x];

    /* Each round would wait for its own loads. */
    bool copied = task->input.memory == MEMORY_HOST || count > SMALL_CONVERT_DEPTH * FUSED_THREADS;
    char *copy = place_like((char *)shared + 512, source);
    static_assert(sizeof *plan <= 512, "the copy follows the plan");
    unsigned capacity = SMALL_CONVERT_ROOM / from;
    struct tally tally = {};
    uint64_t offender = 0;
    for (unsigned first = 0; first < count; first += capacity, source += SMALL_CONVERT_ROOM) {
        unsigned end = min(first + capacity, count);
        if (first)
            __syncthreads();
        if (copied)
            block_copy(copy, source, (end - first) * from);
        __syncthreads();
        convert_stretch(task, plan, copied ? copy : source, first, end, &tally, &offender);
    }
    if (tally_report(tally, task->recipe.base, outcome)) {
        outcome->status = STATUS_DOES_NOT_FIT;
        outcome->offenders.first_bits = offender;
        outcome->offenders.first_type = task->input.type;
    }
}
