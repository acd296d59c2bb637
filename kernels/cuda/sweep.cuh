/* How element-wise kernels go over an array. A thread takes a group of elements at a time, 16 bytes
 * on its wider side, and several groups in a round, all loaded before the first is used. Groups are
 * aligned in the target; the source may lie anyhow. */
#pragma once

#include <algorithm>

#include "kernels/cuda/bundle.cuh"
#include "kernels/cuda/pack.cuh"

enum { SWEEP_THREADS = 256 };

static inline bool crosses_bus(const struct task *task) {
    return task->input.memory == MEMORY_HOST || task->output.memory == MEMORY_HOST;
}

/* The traffic of about a millisecond. */
static inline uint64_t chunk_bytes(const struct task *task) {
    return crosses_bus(task) ? 48ULL << 20 : 3ULL << 30;
}

/* Calls launch(first, count) for each chunk of so many items. A medium task is one chunk. */
template <class Launch>
void for_each_chunk(struct run *run, uint64_t items, uint64_t item_bytes, Launch launch) {
    uint64_t chunk = run->watcher ? divide_up(chunk_bytes(run->task), item_bytes) : items;
    chunk = divide_up(chunk, SWEEP_THREADS) * SWEEP_THREADS; /* keeps whole cache lines */
    for (uint64_t first = 0; first < items; first += chunk) {
        if (first ? !run_next_chunk(run) : !run_ok(run))
            return;
        launch(first, std::min(chunk, items - first));
    }
}

/* The blocks for so many rounds of one block's work. More than a few would only crowd the bus. */
static inline unsigned sweep_blocks(const struct task *task, uint64_t rounds,
                                    unsigned rounds_for_each) {
    uint64_t full = device_limits.multiprocessors * (crosses_bus(task) ? 2 : 8);
    if (!crosses_bus(task))
        full = std::max(full, divide_up(rounds, rounds_for_each));
    return (unsigned)std::min(rounds, full);
}

/* One launch's groups. A misaligned source has 4 readable bytes on either side. */
struct sweep {
    const char *source;
    char *target;
    unsigned groups;
    uint64_t first; /* the index of the first element, without the job's base */
};

/* `offset` is how far `at` lies past a multiple of 4. */
template <int bytes>
static __device__ __forceinline__ word<bytes> load_misaligned(const char *at, unsigned offset) {
    if constexpr (bytes == 2) {
        return (uint8_t)at[0] | (uint8_t)at[1] << 8;
    } else {
        const uint32_t *words = (const uint32_t *)(at - offset);
        pack<uint32_t, bytes / 4> whole;
#pragma unroll
        for (int i = 0; i < whole.width; i++)
            whole.at[i] = __funnelshift_r(words[i], words[i + 1], 8 * offset);
        return bits_as<word<bytes>>(whole);
    }
}

/* Each value's low bytes, from byte `skip` on. The compiler would take twice the instructions. */
template <int bytes, int skip = 0, class T, int count>
static __device__ __forceinline__ pack<word<bytes>, count> narrowed(const T (&values)[count]) {
    using result = pack<word<bytes>, count>;
    if constexpr (bytes < 4 && bytes * count >= 4) {
        constexpr unsigned pair = (bytes == 1 ? 0x4040 : 0x5410) + skip * 0x1111;
        pack<uint32_t, bytes * count / 4> words;
#pragma unroll
        for (int i = 0; i < words.width; i++) {
            const T *from = values + i * 4 / bytes;
            words.at[i] = __byte_perm(from[0], from[1], pair);
            if constexpr (bytes == 1)
                words.at[i] = __byte_perm(words.at[i], __byte_perm(from[2], from[3], pair), 0x5410);
        }
        return bits_as<result>(words);
    } else {
        result plain;
#pragma unroll
        for (int i = 0; i < count; i++)
            plain.at[i] = (word<bytes>)(values[i] >> 8 * skip);
        return plain;
    }
}

template <int from_bytes, int to_bytes, int depth> struct sweeper {
    static constexpr int width = PACK_BYTES / (from_bytes > to_bytes ? from_bytes : to_bytes);
    static constexpr int source_bytes = width * from_bytes;
    using input = pack<word<from_bytes>, width>;
    using output = pack<word<to_bytes>, width>;

    /* Calls work(inputs, group), where inputs[k] is of group + k * SWEEP_THREADS, or of the last
     * group if that is past the end. */
    template <class Work>
    static __device__ __forceinline__ void for_each_round(const struct sweep &sweep,
                                                          struct block_place place, Work work) {
        bool aligned = (uintptr_t)sweep.source % source_bytes == 0;
        for (unsigned group = place.block * depth * SWEEP_THREADS + threadIdx.x;
             group < sweep.groups; group += place.blocks * depth * SWEEP_THREADS) {
            const char *at[depth];
            word<source_bytes> words[depth];
#pragma unroll
            for (int k = 0; k < depth; k++)
                at[k] = sweep.source +
                        (size_t)min(group + k * SWEEP_THREADS, sweep.groups - 1) * source_bytes;
            if (aligned) {
#pragma unroll
                for (int k = 0; k < depth; k++)
                    words[k] = *(const word<source_bytes> *)at[k];
            } else {
#pragma unroll
                for (int k = 0; k < depth; k++)
                    words[k] = load_misaligned<source_bytes>(at[k], (uintptr_t)sweep.source % 4);
            }
            work(words, group);
        }
    }
};
