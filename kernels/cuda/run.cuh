/* What a job kind's host code uses to run one large task on a stream. The first error or
 * cancellation lands in run->outcome and turns later launches and copies into no-ops, so the code
 * need only check run_ok before it uses memory or results. */
#pragma once

#include <cuda_runtime.h>

extern "C" {
#include "kernels/backend.h"
}

enum { WARP = 32, FULL_WARP = 0xffffffff, MAILBOX_BYTES = 4096, WORKSPACE_BYTES = 8 << 20 };

struct device_limits {
    unsigned multiprocessors;
    size_t shared_bytes; /* the most that a block can have */
    size_t l2_bytes;
    bool overlaps_kernels; /* the kernels were compiled to, and the GPU can */
};

extern struct device_limits device_limits;

struct run {
    const struct task *task;
    struct outcome *outcome; /* in ordinary host memory, zeroed at the start */
    struct watcher *watcher;
    struct stream *stream;
    cudaStream_t queue;
    void *mailbox; /* MAILBOX_BYTES of pinned memory, for kernels to report into; not zeroed */
    bool overlaps; /* each kernel may start early, and calls await_last_kernel */
};

static inline bool run_ok(const struct run *run) { return run->outcome->status == STATUS_OK; }

/* Records a CUDA call's error. Returns run_ok. */
bool run_check(struct run *run, enum stage stage, cudaError_t error);

/* Device memory until the run ends, 256-byte aligned and not zeroed; NULL if the run has failed.
 * A run's first MiB costs no CUDA call, and the rest comes from a pool. */
void *run_scratch(struct run *run, size_t bytes);

/* WORKSPACE_BYTES on the device, or NULL in an urgent stream. The first half is zeros, which the
 * task is to leave as zeros. */
char *run_workspace(struct run *run);

void run_memset(struct run *run, void *address, int byte, size_t bytes);
void run_copy(struct run *run, void *to, const void *from, size_t bytes);

/* Device memory that reads as zeros, 256-byte aligned. It is cleared when its task is concluded. */
struct scratch {
    void *address;
    size_t bytes;
};

static inline struct scratch run_zeros(struct run *run, size_t bytes) {
    struct scratch scratch = {run_scratch(run, bytes), bytes};
    run_memset(run, scratch.address, 0, bytes);
    return scratch;
}

/* Waits for all that was queued. Returns run_ok. The run's end waits too. */
bool run_wait(struct run *run);

/* Call between chunks of about a millisecond: keeps two of them queued, and asks the watcher.
 * Returns run_ok. */
bool run_next_chunk(struct run *run);

/* Waits for the outcome that a kind's kernels have left in their scratch; see conclude.cuh. */
void run_conclude(struct run *run, struct scratch scratch);

void run_launch_untyped(struct run *run, const void *kernel, dim3 blocks, dim3 threads,
                        size_t shared_bytes, void **arguments);

template <class T> struct same { using type = T; };

/* Raises the kernel's shared memory limit where needed. An empty grid is skipped. */
template <class... Parameters>
void run_launch(struct run *run, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                size_t shared_bytes, typename same<Parameters>::type... arguments) {
    void *addresses[] = {&arguments...};
    run_launch_untyped(run, (const void *)kernel, blocks, threads, shared_bytes, addresses);
}

/* In a kernel that may have started early: waits for the one before it, and lets the next start. */
static __device__ __forceinline__ void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* The block's shared memory, of the size given to run_launch. */
static __device__ __forceinline__ void *dynamic_shared() {
    extern __shared__ uint4 dynamic_shared_memory[];
    return dynamic_shared_memory;
}

static __device__ __forceinline__ void atomic_add_unless_zero(uint64_t *total, uint64_t amount) {
    if (amount)
        atomicAdd((unsigned long long *)total, amount);
}

static __device__ __forceinline__ void atomic_raise(uint64_t *highest, uint64_t value) {
    if (value)
        atomicMax((unsigned long long *)highest, value);
}

/* Whoever acquires the new count sees what the block wrote before its last barrier. */
static __device__ __forceinline__ void count_release(unsigned *count) {
    asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

static __device__ __forceinline__ unsigned count_acquire(const unsigned *count) {
    unsigned seen;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
    return seen;
}

void cuda_convert(struct run *run);
void cuda_fill(struct run *run);
void cuda_scale(struct run *run);
void cuda_reduce(struct run *run);
void cuda_atomic(struct run *run);
void cuda_atomic_replay(struct run *run);
