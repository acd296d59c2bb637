/* The memory through which a reduction's blocks work together, and how they report in it. */
#pragma once

#include "kernels/cuda/run.cuh"
#include "kernels/element/reduce/result.h"

/* What a task's blocks share. All of it starts as zeros, and only `report` is
 * used where tiles have one segment. */
struct partials {
    struct reduce_report *report;
    unsigned *arrivals;      /* for each tile */
    struct census *censuses; /* for each output, as are the next two */
    int64_t *limbs;          /* wide, so that adding to them needs no carries and no answer */
    unsigned *leaders;       /* 1 + the segment with the best extreme */
    struct extreme *entries; /* for each output and segment */
};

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
