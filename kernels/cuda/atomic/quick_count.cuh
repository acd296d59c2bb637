/* The usual small add of integers: i32 or i64 into its own type, with values so small that 32 bits
 * hold any sum of them. If anything is unusual it changes nothing, and the task goes another way.
 */
#pragma once

#include "kernels/cuda/atomic/device.cuh"
#include "kernels/cuda/fused.cuh"

enum { MOST_COUNTED = 4096, LARGEST_COUNT = INT32_MAX / MOST_COUNTED, COUNTED_AT_ONCE = 4 };

/* A hash table. If it has a place for each element, an element's place is its number. */
template <class Integer> struct count_table {
    static const unsigned capacity =
        (FUSED_SHARED_BYTES - 16) / (sizeof(Integer) + sizeof(unsigned));
    Integer sums[capacity];  /* in their low 32 bits; and then the new values */
    unsigned keys[capacity]; /* elements plus one */
    unsigned elements, journalled;

    __device__ unsigned place_of(unsigned key, unsigned size) {
        unsigned place = __umulhi(key * 0x9e3779b1U, size);
        for (unsigned found; (found = atomicCAS(&keys[place], 0U, key)) && found != key;)
            place = place + 1 < size ? place + 1 : 0;
        return place;
    }
};

/* Returns whether this thread's updates are usual. */
template <class Integer>
static __device__ __forceinline__ bool count_updates_in(count_table<Integer> *table, unsigned size,
                                                        const struct task *task) {
    const struct span index = task->index, input = task->input;
    const unsigned updates = index.count, count = task->output.count;
    bool usual = true, has_wide_indices = type_size(index.type) == sizeof(uint64_t);
    for (unsigned first = 0; first < updates; first += COUNTED_AT_ONCE * FUSED_THREADS) {
        uint64_t indices[COUNTED_AT_ONCE];
        Integer values[COUNTED_AT_ONCE];
#pragma unroll
        for (int i = 0; i < COUNTED_AT_ONCE; i++) {
            unsigned at = min(first + i * FUSED_THREADS + threadIdx.x, updates - 1);
            indices[i] = has_wide_indices ? ((uint64_t *)index.address)[at]
                                          : (uint64_t)((int32_t *)index.address)[at];
            values[i] = input.memory == MEMORY_SCALAR ? input.bits : ((Integer *)input.address)[at];
        }
#pragma unroll
        for (int i = 0; i < COUNTED_AT_ONCE; i++) {
            if (first + i * FUSED_THREADS >= updates)
                break;
            usual &=
                indices[i] < count && values[i] <= LARGEST_COUNT && values[i] >= -LARGEST_COUNT;
            if (usual && first + i * FUSED_THREADS + threadIdx.x < updates) {
                unsigned key = (unsigned)indices[i] + 1;
                unsigned place = size == count ? key - 1 : table->place_of(key, size);
                if (size == count)
                    atomicExch(&table->keys[place], key);
                atomicAdd((int *)&table->sums[place], (int)values[i]);
            }
            __syncwarp();
        }
    }
    return usual;
}

/* Returns whether this thread's new values are in range. */
template <class Integer>
static __device__ __forceinline__ bool count_finish(count_table<Integer> *table, unsigned size,
                                                    const struct task *task) {
    const Integer *target = (const Integer *)task->output.address;
    const Integer type_max = ~0ULL >> (65 - 8 * sizeof(Integer));
    const Integer most = task->ceiling ? (Integer)task->ceiling : type_max;
    bool usual = true;
    unsigned elements = 0;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < size; first += COUNTED_AT_ONCE * FUSED_THREADS) {
        unsigned keys[COUNTED_AT_ONCE];
        Integer olds[COUNTED_AT_ONCE];
#pragma unroll
        for (int i = 0; i < COUNTED_AT_ONCE; i++) {
            keys[i] = first + i * FUSED_THREADS < size ? table->keys[first + i * FUSED_THREADS] : 0;
            olds[i] = keys[i] ? target[keys[i] - 1] : 0;
        }
#pragma unroll
        for (int i = 0; i < COUNTED_AT_ONCE; i++) {
            if (!keys[i])
                continue;
            __int128 total = (__int128)olds[i] + (int32_t)table->sums[first + i * FUSED_THREADS];
            usual &= total <= most && total >= -most;
            table->sums[first + i * FUSED_THREADS] = (Integer)total;
            elements++;
        }
    }
    if (task->journal)
        atomicAdd(&table->elements, elements);
    return usual;
}

template <class Integer>
static __device__ __forceinline__ void count_commit(count_table<Integer> *table, unsigned size,
                                                    const struct task *task) {
    if (struct journal *journal = task->journal) {
        struct changes changes = changes_at(journal + 1, table->elements, false, false);
        if (!threadIdx.x)
            *journal = journal_header(&changes, 0);
#pragma unroll 1
        for (unsigned place = threadIdx.x; place < size; place += FUSED_THREADS)
            if (unsigned key = table->keys[place]) {
                unsigned slot = atomicAdd(&table->journalled, 1U);
                changes.elements[slot] = key - 1;
                ((Integer *)changes.values)[slot] = table->sums[place];
            }
        journal_stamp_for_block(task);
    }
    Integer *target = (Integer *)task->output.address;
#pragma unroll 1
    for (unsigned place = threadIdx.x; place < size; place += FUSED_THREADS)
        if (unsigned key = table->keys[place])
            target[key - 1] = table->sums[place];
}

/* For a plain_add_type of i32 or i64. All threads call it. Returns whether the task is done. */
template <class Integer>
static __device__ __noinline__ bool quick_count_run(const struct task *task, void *shared) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(shared));
#endif
    auto *table = (count_table<Integer> *)shared;
    unsigned updates = task->index.count, count = task->output.count;
    unsigned size = min(min(count, 4 * updates), table->capacity);
    if (task->remainders.words || count > INT32_MAX || size < min(count, updates + updates / 4))
        return false;
#pragma unroll 1
    for (unsigned place = threadIdx.x; place < size; place += FUSED_THREADS)
        table->sums[place] = table->keys[place] = 0;
    if (!threadIdx.x)
        table->elements = table->journalled = 0;
    __syncthreads();
    if (!__syncthreads_and(count_updates_in(table, size, task)) ||
        !__syncthreads_and(count_finish(table, size, task)))
        return false;
    count_commit(table, size, task);
    return true;
}
