/* How medium tasks share a launch. Tasks that one kernel can run form a bundle, which travels as
 * the kernel's argument, and each has many of its blocks. A block of the fused or the standing
 * kernel then concludes each task: it turns what those left in scratch memory into its outcome. */
#pragma once

#include "kernels/cuda/run.cuh"

/* Keeps a wave from running once a task of an earlier wave has failed. All zeros is open. */
struct gate {
    const uint64_t *failed; /* the serial number of the stream's latest task to fail */
    uint64_t first;         /* that of the launch's first task */
    unsigned after;
    unsigned *blocks_ended; /* counts them for the standing kernel; NULL if that does not wait */
};

static __device__ __forceinline__ bool gate_is_shut(const struct gate &gate) {
    return gate.after && *gate.failed - gate.first < gate.after;
}

/* A block's way through a gate. In every kernel that a bundler launches, all threads make one
 * before they touch memory, and keep it until they return together. */
struct passage {
    const struct gate &gate;

    __device__ __forceinline__ explicit passage(const struct gate &gate) : gate(gate) {
        await_last_kernel();
    }

    __device__ __forceinline__ bool is_open() const { return !gate_is_shut(gate); }

    __device__ __forceinline__ ~passage() {
        if (!gate.blocks_ended)
            return;
        __syncthreads();
        if (!threadIdx.x)
            count_release(gate.blocks_ended);
    }
};

/* A block's place among those of its task. */
struct block_place {
    unsigned block, blocks;
};

enum { ARGUMENT_BYTES = 4096 }; /* the most that CUDA 12.0 passes to a kernel */

/* A part is what the kernel needs to know of one task. */
template <class Part, unsigned capacity> struct bundle {
    struct gate gate;
    unsigned count;
    unsigned starts[capacity + 1]; /* each part's first block, and then the number of all */
    Part parts[capacity];

    explicit bundle(struct gate gate = {}) : gate(gate), count(0) { starts[0] = 0; }

    unsigned blocks() const { return starts[count]; }

    void add(const Part &part, unsigned its_blocks) {
        starts[count + 1] = blocks() + its_blocks;
        parts[count++] = part;
    }

    /* Calls work(part, place) for the calling block, if the gate is open. */
    template <class Work> __device__ __forceinline__ void run(Work work) const {
        unsigned low = 0;
        for (unsigned high = count; high - low > 1;) {
            unsigned middle = (low + high) / 2;
            bool reached = blockIdx.x >= starts[middle];
            low = reached ? middle : low;
            high = reached ? high : middle;
        }
        struct passage passage(gate);
        if (passage.is_open())
            work(parts[low], block_place{blockIdx.x - starts[low], starts[low + 1] - starts[low]});
    }
};

struct medium_task {
    const struct task *task;
    void *scratch;
};

/* A job kind's host code for its medium tasks. */
struct bundler {
    unsigned capacity;
    bool (*takes)(const struct task *task);
    /* Whether the task cannot fail, and its bundle writes all of its output. */
    bool (*settles)(const struct task *task);
    size_t (*scratch_bytes)(const struct task *task);
    bool (*alike)(const struct task *one, const struct task *other);
    /* Launches tasks that are alike, without waiting for the device. */
    void (*launch)(struct run *run, const struct medium_task *tasks, unsigned count,
                   struct gate gate);
};

const struct bundler *atomic_bundler();
const struct bundler *convert_bundler();
const struct bundler *fill_bundler();
const struct bundler *reduce_bundler();
const struct bundler *scale_bundler();
