/* A small task with few elements, and plain updates or points to count. Its one block is a team,
 * with all the slots in shared memory. */
#pragma once

#include "kernels/cuda/atomic/steps.cuh"
#include "kernels/cuda/fused.cuh"

enum { DENSE_POOL_BYTES = FUSED_SHARED_BYTES - 1536 };

struct dense_block {
    struct pass pass;
    struct report report;
    struct binning binning;
    alignas(wide) char pool[DENSE_POOL_BYTES]; /* the changes, and then the slots */
};

static_assert(sizeof(struct dense_block) <= FUSED_SHARED_BYTES, "it is all that a block has");
static_assert(MOST_COUNTED_BINS * sizeof(wide) <= DENSE_POOL_BYTES / 2, "counts take one pass");
static_assert((int)TEAM_THREADS == (int)FUSED_THREADS, "a block of the fused kernel is a team");

struct lone_block {
    void *words;
    unsigned room;
    const struct binning &binning;

    template <class Work> __device__ __forceinline__ void last(Work work) { work({0, 1}); }

    template <class Work> __device__ __forceinline__ void step(Work work) {
        last(work);
        __syncthreads();
    }

    __device__ void note(struct report *report, struct extremes extremes) {
        report_extremes(report, extremes);
    }

    template <class Folder, class Index>
    __device__ __forceinline__ void fold(const struct pass &pass, const struct slots &slots,
                                         struct range updates) {
        unsigned count = (unsigned)slots.count * slot_bytes(slots.form) / sizeof(unsigned);
        for (unsigned at = threadIdx.x; at < count; at += TEAM_THREADS)
            ((unsigned *)words)[at] = 0;
        __syncthreads();
        fold_tiles<Folder, Index, TEAM_THREADS>(pass, updates, 0, 1, [&](unsigned slot, auto term) {
            Folder::template add<true>(slots, slot, term);
        });
    }

    __device__ void count(const struct pass &pass, const struct slots &, struct range points) {
        count_points<TEAM_THREADS>(pass, binning, points, (wide *)words);
    }

    __device__ void release(const struct slots &, struct range) {}
};

/* What the changes take of the pool. */
static __device__ __forceinline__ uint64_t dense_changes_bytes(const struct task *task) {
    bool needed = !task->journal && !finishes_in_place(task);
    return needed ? divide_up(changes_bytes(task, task->output.count, true), 8) * 8 : 0;
}

template <class Folder> static __device__ __noinline__ void dense_steps(struct dense_block *block) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(block));
#endif
    unsigned taken = dense_changes_bytes(&block->pass.task);
    struct lone_block team = {block->pool + taken, DENSE_POOL_BYTES - taken, block->binning};
    team_run<Folder>(team, block->pass);
}

/* For one thread, once the pass has its task. Returns whether that suits. */
static __device__ __forceinline__ bool dense_open(struct dense_block *block) {
    struct pass *pass = &block->pass;
    struct task *task = &pass->task;
    atomic_resolve(task);
    void *memory = task->journal ? (void *)(task->journal + 1) : block->pool;
    pass->listed = task->index;
    pass->changes = changes_at(memory, task->output.count, true, atomic_stores_remainders(task));
    pass->changes.values = finishes_in_place(task) ? NULL : pass->changes.values;
    pass->report = &block->report;
    pass_open(pass, true);
    pass->blind = false;
    pass->counts_points = counts_points(task);
    if (pass->counts_points)
        binning_prepare(&block->binning, task);
    return (pass->counts_points || updates_are_plain(task)) &&
           dense_changes_bytes(task) <= DENSE_POOL_BYTES / 2;
}

/* All threads call it. Returns whether the task has ended. */
static __device__ __noinline__ bool dense_run(const struct task *task, struct outcome *outcome,
                                              void *shared) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
#endif
    struct dense_block *block = (struct dense_block *)shared;
    if (task->fetch.memory != MEMORY_NONE || !task->output.count || !atomic_is_dense(task))
        return false;
    if (threadIdx.x < sizeof *task / sizeof(wide))
        ((wide *)&block->pass.task)[threadIdx.x] = ((const wide *)task)[threadIdx.x];
    if (threadIdx.x < sizeof block->report / sizeof(wide))
        ((wide *)&block->report)[threadIdx.x] = 0;
    __syncthreads();
    if (!__syncthreads_or(!threadIdx.x && dense_open(block)))
        return false;
    with_team_folder(block->pass, [&](auto folder) { dense_steps<decltype(folder)>(block); });
    if (!threadIdx.x)
        report_conclude(&block->report, &block->pass.task, outcome);
    return true;
}
