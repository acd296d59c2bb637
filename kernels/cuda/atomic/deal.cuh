/* Deals the updates of a pass into buckets, each a range of slots. Buckets have equal room, or the
 * room that a census of the updates gives them. No record is written outside its bucket's room: if
 * one does not fit, or an index is bad, the report says that the deal has declined. */
#pragma once

#include "kernels/cuda/atomic/passes.cuh"

enum {
    BUCKET_THREADS = 512,
    MOST_BUCKETS = 4096,
    SHARE_RECORDS = 1 << 16, /* what one block folds of a crowded bucket */
};

/* A loader for a kernel that needs only the indices. */
struct no_values {
    using Bits = uint8_t;
    static __device__ Bits load(const struct pass &, uint64_t) { return 0; }
};

template <class Word> struct alignas(2 * sizeof(Word)) record {
    Word bits;
    unsigned slot;
};

template <class Bits>
using record_of = record<std::conditional_t<sizeof(Bits) == sizeof(wide), wide, unsigned>>;

/* In place of an index type: the pass lists records, which are all its own, as TYPE_NONE. */
struct dealt;

template <class Loader, int threads, int count>
struct loaded_updates<Loader, dealt, threads, count> {
    typename Loader::Bits bits[count];
    unsigned slots[count];

    template <class Bad>
    __device__ loaded_updates(const struct pass &pass, struct range range, unsigned at, Bad) {
        auto *records = (record_of<typename Loader::Bits> *)pass.listed.address + range.begin;
        unsigned last = (unsigned)(range.end - range.begin) - 1;
#pragma unroll
        for (int i = 0; i < count; i++) {
            auto record = records[min(at + i * threads, last)];
            bits[i] = record.bits;
            slots[i] = at + i * threads <= last ? record.slot - (unsigned)pass.first : NO_SLOT;
        }
    }
};

/* A bucket's part of the records. */
struct alignas(8) room {
    unsigned start, capacity;
};

/* One block's work: the `number`-th SHARE_RECORDS of a bucket. */
struct bucket_share {
    unsigned bucket, number;
};

/* The plan for buckets whose updates have been counted. Starts as zeros. */
struct bucket_census {
    wide counts[MOST_BUCKETS], records;
    struct room rooms[MOST_BUCKETS];
    unsigned shares_done[MOST_BUCKETS], share_count;
};

struct buckets {
    void *records;
    unsigned *sizes;
    unsigned count, capacity;
    unsigned slot_bits; /* a bucket has 2^slot_bits slots */
    uint64_t total;     /* the records that there is room for */

    bool counted; /* or else they have equal room, and what follows is not used */
    struct bucket_census *census;
    struct bucket_share *shares; /* NULL if no blocks are to fold these buckets */
    uint4 *meeting_slots; /* for each bucket, where the blocks that share it merge their slots */

    __device__ struct room room(unsigned bucket) const {
        return counted ? census->rooms[bucket] : (struct room){bucket * capacity, capacity};
    }

    __host__ __device__ unsigned packs(struct slot_form form) const {
        return (slot_bytes(form) << slot_bits) / PACK_BYTES;
    }
};

static __device__ unsigned shares_of(unsigned records) {
    return records ? (records - 1) / SHARE_RECORDS + 1 : 1;
}

static __device__ void fill_packs(uint4 *packs, unsigned count, unsigned word) {
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
        packs[at] = {word, word, word, word};
}

template <class Loader, class Index>
static __global__ void __launch_bounds__(BUCKET_THREADS, 2)
    count_updates(const __grid_constant__ struct pass pass, struct buckets buckets,
                  struct range updates) {
    const int at_once = 2 * LOADS_AT_ONCE, tile = at_once * BUCKET_THREADS;
    unsigned *counts = (unsigned *)dynamic_shared();
    for (unsigned at = threadIdx.x; at < buckets.count; at += BUCKET_THREADS)
        counts[at] = 0;
    __syncthreads();
    for (unsigned at = blockIdx.x * tile; at < updates.end - updates.begin;
         at += gridDim.x * tile) {
        loaded_updates<Loader, Index, BUCKET_THREADS, at_once> loaded(
            pass, updates, at + threadIdx.x, [](uint64_t, uint64_t) {});
#pragma unroll
        for (unsigned slot : loaded.slots)
            if (slot != NO_SLOT)
                atomicAdd(&counts[slot >> buckets.slot_bits], 1U);
    }
    __syncthreads();
    for (unsigned at = threadIdx.x; at < buckets.count; at += BUCKET_THREADS)
        if (counts[at])
            atomicAdd(&buckets.census->counts[at], (wide)counts[at]);
}

/* A warp gives one bucket its room and its shares. */
static __global__ void allot(const __grid_constant__ struct pass pass, struct buckets buckets,
                             unsigned empty) {
    struct bucket_census *census = buckets.census;
    unsigned bucket = blockIdx.x, packs = buckets.packs(pass.form);
    wide count = census->counts[bucket];
    wide start = __shfl_sync(FULL_WARP, threadIdx.x ? 0 : atomicAdd(&census->records, count), 0);
    if (start + count > buckets.total) {
        pass.report->declined = true;
        return;
    }
    census->rooms[bucket] = {(unsigned)start, (unsigned)count};
    if (!buckets.shares)
        return;
    unsigned shares = shares_of(count);
    unsigned first =
        __shfl_sync(FULL_WARP, threadIdx.x ? 0 : atomicAdd(&census->share_count, shares), 0);
    for (unsigned number = threadIdx.x; number < shares; number += WARP)
        buckets.shares[first + number] = {bucket, number};
    if (shares > 1)
        fill_packs(buckets.meeting_slots + bucket * packs, packs, empty);
}

/* Updates that a thread deals at once. */
template <class Bits> constexpr int dealt_at_once = 128 / sizeof(record_of<Bits>);

/* A tile of updates on its way through shared memory, where it is put in order of bucket so that
 * its writes to each are neighbours. */
template <class Record> struct tile_space {
    Record *records;
    unsigned *cursors; /* a bucket's count, and then its next place in `records` */
    unsigned *offsets; /* from a place in `records` to one in the buckets */
    unsigned *total;

    __device__ tile_space(unsigned tile, unsigned buckets)
        : records((Record *)dynamic_shared()), cursors((unsigned *)(records + tile)),
          offsets(cursors + buckets), total(offsets + buckets) {}

    static size_t bytes(unsigned tile, unsigned buckets) {
        return tile * sizeof(Record) + (2 * buckets + 1) * sizeof(unsigned);
    }

    /* Gives each bucket its places here and in global memory. False if one has too few left. */
    __device__ bool reserve(const struct buckets &buckets) const {
        const int most = MOST_BUCKETS / BUCKET_THREADS;
        unsigned counts[most], sizes[most], mine = 0;
#pragma unroll
        for (int i = 0; i < most; i++) {
            unsigned bucket = threadIdx.x + i * BUCKET_THREADS;
            mine += counts[i] = bucket < buckets.count ? cursors[bucket] : 0;
            sizes[i] = counts[i] ? atomicAdd(&buckets.sizes[bucket], counts[i]) : 0;
        }
        unsigned place = atomicAdd(total, mine);
        bool fits = true;
#pragma unroll
        for (int i = 0; i < most; i++) {
            unsigned bucket = threadIdx.x + i * BUCKET_THREADS;
            if (!counts[i])
                continue;
            struct room room = buckets.room(bucket);
            fits &= sizes[i] + counts[i] <= room.capacity;
            cursors[bucket] = place;
            offsets[bucket] = room.start + sizes[i] - place;
            place += counts[i];
        }
        return fits;
    }
};

/* A block deals one tile. Of a folder it needs only `load`. */
template <class Loader, class Index>
static __global__ void __launch_bounds__(BUCKET_THREADS, 2)
    deal(const __grid_constant__ struct pass pass, struct buckets buckets, struct range updates) {
    using Record = record_of<typename Loader::Bits>;
    const int count = dealt_at_once<typename Loader::Bits>;
    const tile_space<Record> space(count * BUCKET_THREADS, buckets.count);
    for (unsigned at = threadIdx.x; at <= 2 * buckets.count; at += BUCKET_THREADS)
        space.cursors[at] = 0;
    if (__syncthreads_or(*(volatile uint64_t *)&pass.report->declined != 0))
        return;

    bool declines = false;
    loaded_updates<Loader, Index, BUCKET_THREADS, count> loaded(
        pass, updates, blockIdx.x * count * BUCKET_THREADS + threadIdx.x,
        [&](uint64_t, uint64_t) { declines = true; });
#pragma unroll
    for (int i = 0; i < count; i++)
        if (loaded.slots[i] != NO_SLOT)
            atomicAdd(&space.cursors[loaded.slots[i] >> buckets.slot_bits], 1U);
    __syncthreads();
    declines |= !space.reserve(buckets);
    if (__syncthreads_or(declines)) {
        pass.report->declined = true;
        return;
    }

#pragma unroll
    for (int i = 0; i < count; i++)
        if (unsigned slot = loaded.slots[i]; slot != NO_SLOT)
            space.records[atomicAdd(&space.cursors[slot >> buckets.slot_bits], 1U)] = {
                loaded.bits[i], slot};
    __syncthreads();
#pragma unroll 4
    for (unsigned place = threadIdx.x; place < *space.total; place += BUCKET_THREADS) {
        Record record = space.records[place];
        ((Record *)buckets.records)[space.offsets[record.slot >> buckets.slot_bits] + place] =
            record;
    }
}

template <class Loader>
static void deal_all(struct scatter *scatter, const struct pass &pass,
                     const struct buckets &buckets) {
    struct run *run = scatter->run;
    auto kernel = pass.listed.type == TYPE_NONE      ? deal<Loader, dealt>
                  : type_size(pass.listed.type) == 4 ? deal<Loader, unsigned>
                                                     : deal<Loader, wide>;
    unsigned tile = dealt_at_once<typename Loader::Bits> * BUCKET_THREADS;
    run_memset(run, buckets.sizes, 0, buckets.count * sizeof *buckets.sizes);
    for_chunks(scatter, pass.listed.count, MEMORY_DEVICE, [&](unsigned, struct range updates) {
        run_launch(run, kernel, divide_up(updates.end - updates.begin, tile), BUCKET_THREADS,
                   tile_space<record_of<typename Loader::Bits>>::bytes(tile, buckets.count), pass,
                   buckets, updates);
    });
}

/* Later passes reuse this scratch, since none has more buckets than the one before. */
static void allocate_census(struct run *run, const struct pass &pass, struct buckets *buckets) {
    buckets->census = (struct bucket_census *)run_scratch(run, sizeof(struct bucket_census));
    buckets->shares = (struct bucket_share *)run_scratch(
        run, (buckets->count + buckets->total / SHARE_RECORDS) * sizeof(struct bucket_share));
    buckets->meeting_slots =
        (uint4 *)run_scratch(run, (size_t)buckets->count * buckets->packs(pass.form) * PACK_BYTES);
}

template <class Folder>
static void deal_by_census(struct scatter *scatter, const struct pass &pass,
                           struct buckets *buckets) {
    using Loader = typename Folder::Loader;
    struct run *run = scatter->run;
    buckets->counted = true;
    run_memset(run, buckets->census, 0, sizeof(struct bucket_census));
    run_memset(run, &pass.report->declined, 0, sizeof pass.report->declined);
    auto kernel = pass.listed.type == TYPE_NONE      ? count_updates<Loader, dealt>
                  : type_size(pass.listed.type) == 4 ? count_updates<no_values, unsigned>
                                                     : count_updates<no_values, wide>;
    for_chunks(
        scatter, pass.listed.count, MEMORY_DEVICE, [&](unsigned blocks, struct range updates) {
            run_launch(run, kernel, std::min(blocks, 2 * device_limits.multiprocessors),
                       BUCKET_THREADS, buckets->count * sizeof(unsigned), pass, *buckets, updates);
        });
    run_launch(run, allot, buckets->count, WARP, 0, pass, *buckets, Folder::empty);
    deal_all<Loader>(scatter, pass, *buckets);
}
