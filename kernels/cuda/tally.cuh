/* Counts the events of element-wise work: in each thread, then in device memory or, for a fused
 * task, in its outcome. A thread that saw none costs nothing. */
#pragma once

#include "kernels/cuda/run.cuh"
#include "proto/number.h"

/* One thread's counts. The first offender's index, without the job's base, is kept inverted, so
 * that zeros mean none and the largest is the first. */
struct tally {
    unsigned flushed, clamped, offending;
    uint64_t first_inverted;
};

/* Blocks take turns at the slots, since atomics on one address wait for each other. */
enum { TALLY_SLOTS = 64 };
struct tally_slot {
    unsigned long long flushed, clamped, offending, first_inverted;
};

/* A task that checks first goes over its input without writing. After an offender there, it writes
 * nothing. */
struct alignas(16) tally_scratch {
    struct tally_slot slots[TALLY_SLOTS];
    uint64_t veto; /* such an offender's index, inverted */
};

static __device__ __forceinline__ void tally_add(struct tally *tally, struct tally more) {
    tally->flushed += more.flushed;
    tally->clamped += more.clamped;
    tally->offending += more.offending;
    if (more.first_inverted > tally->first_inverted)
        tally->first_inverted = more.first_inverted;
}

static __device__ __forceinline__ void tally_note(struct tally *tally, enum event event,
                                                  uint64_t index) {
    bool offends = event == EVENT_OVERFLOW;
    tally_add(tally,
              {event == EVENT_FLUSHED, event == EVENT_CLAMPED, offends, offends ? ~index : 0});
}

/* Notes the elements from `index` on whose bits are set in `which`. */
static __device__ __forceinline__ void tally_out_of_range(struct tally *tally, bool fails,
                                                          unsigned which, uint64_t index) {
    if (!fails)
        tally->clamped += __popc(which);
    else if (which)
        tally_add(tally, {0, 0, (unsigned)__popc(which), ~(index + __ffs(which) - 1)});
}

/* All threads of a warp call it. */
static __device__ __forceinline__ void tally_sum(unsigned long long *total, unsigned count) {
    if (!__any_sync(FULL_WARP, count))
        return;
    for (int distance = WARP / 2; distance; distance /= 2)
        count += __shfl_down_sync(FULL_WARP, count, distance);
    if (threadIdx.x % WARP == 0)
        atomicAdd(total, (unsigned long long)count);
}

/* All of a block's threads call it. */
static __device__ __forceinline__ void tally_flush(struct tally tally, struct tally_slot *slots) {
    struct tally_slot *slot = &slots[blockIdx.x % TALLY_SLOTS];
    if (!__any_sync(FULL_WARP, tally.flushed | tally.clamped | tally.offending))
        return;
    tally_sum(&slot->flushed, tally.flushed);
    tally_sum(&slot->clamped, tally.clamped);
    tally_sum(&slot->offending, tally.offending);
    if (tally.offending &&
        tally.first_inverted > *(volatile unsigned long long *)&slot->first_inverted)
        atomicMax(&slot->first_inverted, (unsigned long long)tally.first_inverted);
}

/* Ends a fused task, in all of its threads. Returns true in the one that saw the first offender,
 * which is to set the status and the offender's value. */
static __device__ __noinline__ bool tally_report(struct tally tally, uint64_t base,
                                                 struct outcome *outcome) {
    if (!__syncthreads_or(tally.flushed | tally.clamped | tally.offending))
        return false;
    tally_sum((unsigned long long *)&outcome->tallies.flushed, tally.flushed);
    tally_sum((unsigned long long *)&outcome->tallies.clamped, tally.clamped);
    tally_sum((unsigned long long *)&outcome->offenders.count, tally.offending);
    uint64_t *first_index = &outcome->offenders.first_index;
    if (tally.offending)
        atomicMax((unsigned long long *)first_index, (unsigned long long)tally.first_inverted);
    __syncthreads();
    bool first = tally.offending && tally.first_inverted == *first_index;
    __syncthreads();
    if (first)
        *first_index = base + ~tally.first_inverted;
    return first;
}

/* Adds the slots up in a zeroed outcome in shared memory. All of a block's threads call it, and it
 * returns true in one of them if there are offenders, whose status and first value it is to set. */
static __device__ __forceinline__ bool tally_conclude(const volatile struct tally_slot *slots,
                                                      uint64_t base, struct outcome *outcome) {
    struct offenders *offenders = &outcome->offenders;
    if (threadIdx.x < TALLY_SLOTS) {
        const volatile struct tally_slot *slot = &slots[threadIdx.x];
        struct tally_slot seen = {slot->flushed, slot->clamped, slot->offending,
                                  slot->first_inverted};
        atomic_add_unless_zero(&outcome->tallies.flushed, seen.flushed);
        atomic_add_unless_zero(&outcome->tallies.clamped, seen.clamped);
        atomic_add_unless_zero(&offenders->count, seen.offending);
        atomic_raise(&offenders->first_index, seen.first_inverted);
    }
    __syncthreads();
    if (threadIdx.x || !offenders->count)
        return false;
    offenders->first_index = base + ~offenders->first_index;
    return true;
}
