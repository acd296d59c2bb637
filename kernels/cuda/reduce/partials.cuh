/* The memory through which a reduction's blocks work together, and how they report in it. */
#pragma once

#include "kernels/cuda/reduce/tiling.cuh"

/* What the blocks of a task's tiles share. All of it starts as zeros, and whoever reads it last
 * clears it. Only `report` is used where tiles have one segment. */
struct partials {
    struct reduce_report *report;
    unsigned *arrivals;      /* for each tile */
    struct census *censuses; /* for each output, as are the limbs */
    int64_t *limbs;          /* wide, so that adding to them needs no carries and no answer */
    struct extreme *entries; /* for each output and segment */
};

/* The same for the totals of a whole array. Its extreme has an entry for each segment. */
struct whole_sums {
    int64_t rows[TILE_THREADS]; /* the limbs, and then the bins */
    struct census census;
};

/* Reads and clears what other blocks wrote, which this multiprocessor's cache may predate. */
template <class T> static __device__ __forceinline__ T take_afresh(T *address) {
    uint64_t words[sizeof(T) / sizeof(uint64_t)];
#pragma unroll
    for (unsigned k = 0; k < sizeof(T) / sizeof(uint64_t); k++)
        words[k] = ((const volatile uint64_t *)address)[k];
    *address = {};
    T value;
    memcpy(&value, words, sizeof value);
    return value;
}

/* An extreme as an entry, or the reverse. An entry of zeros has none. */
static __device__ __forceinline__ struct extreme extreme_entry(struct extreme extreme) {
    return {extreme.rank, ~extreme.index};
}

template <class T>
static __device__ __forceinline__ T from_thread_above(T value, unsigned distance) {
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words)
        word = __shfl_down_sync(FULL_WARP, word, distance);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Gives the first thread the best of the block's. A kernel may call it once between barriers. */
static __device__ __forceinline__ struct extreme block_extreme(struct extreme extreme) {
    __shared__ struct extreme of_warps[TILE_WARPS];
    for (unsigned distance = 1; distance < WARP; distance *= 2)
        extreme_merge(&extreme, from_thread_above(extreme, distance));
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = extreme;
    __syncthreads();
    if (!threadIdx.x)
        for (struct extreme other : of_warps)
            extreme_merge(&extreme, other);
    return extreme;
}

static __device__ __noinline__ void report_claim(struct reduce_report *report,
                                                 struct verdict verdict, uint64_t index) {
    if (verdict_claim(verdict, index, 0) >= *(volatile uint64_t *)&report->claims[0])
        for (int k = 0; k < CLAIMS; k++)
            atomic_raise(&report->claims[k], verdict_claim(verdict, index, k));
}

/* A thread's counts of each incident, in one word. Every output may have one, so they reach the
 * report a warp at a time. A warp may note fewer than 2^NOTE_BITS, each thread in rising order. */
enum { NOTE_BITS = 12 };
typedef uint64_t notes;

static __device__ __forceinline__ uint64_t notes_count(notes noted, int incident) {
    return low_bits_of(noted >> (incident - 1) * NOTE_BITS, NOTE_BITS);
}

static __device__ __forceinline__ void notes_add(notes *noted, const struct partials *partials,
                                                 struct verdict verdict, uint64_t output) {
    if (verdict.incident == INCIDENT_NONE)
        return;
    if (verdict.incident >= INCIDENT_OVERFLOW && !notes_count(*noted, verdict.incident))
        report_claim(partials->report, verdict, output);
    *noted += 1ULL << (verdict.incident - 1) * NOTE_BITS;
}

/* All of a warp's threads call it. */
static __device__ __forceinline__ void notes_submit(notes noted, const struct partials *partials) {
    if (!__any_sync(FULL_WARP, noted != 0))
        return;
    for (unsigned distance = WARP / 2; distance; distance /= 2)
        noted += __shfl_xor_sync(FULL_WARP, noted, distance);
    int incident = threadIdx.x % WARP + 1;
    if (incident < INCIDENT_END)
        atomic_add_unless_zero(&partials->report->counts[incident], notes_count(noted, incident));
}
