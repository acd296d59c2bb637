/* Folds many updates into many slots with few atomics on them in global memory. The updates are
 * dealt into buckets, each a range of slots that fits a block's shared memory; a block then folds a
 * bucket there and finishes it. Buckets start with equal room. If one overflows, the updates are
 * counted and dealt again, and several blocks share each crowded bucket. It declines if that fails
 * too, as it does for a bad index. */
#include "kernels/cuda/atomic/deal.cuh"

enum {
    SECTOR_PAIR_BYTES = 64, /* what one miss brings from memory */
    FEWEST_BUCKETS = 256,
    MOST_PASSES = 32,
    HEADROOM = 4,                 /* a bucket's capacity over the mean */
    MOST_RECORDS = 1 << 28,       /* of all buckets, to bound the scratch */
    MOST_CAPACITY = 1 << 19,      /* so that no block lives long */
    FEWEST_UPDATES_PER_SM = 4096, /* below this the extra wait costs more than it saves */
    PILE_BITS = 9,                /* a pile has 2^PILE_BITS buckets */
    MOST_PILES = MOST_PASSES * MOST_BUCKETS >> PILE_BITS,
    FEWEST_PILED_PASSES = 3,
    FEWEST_PILED_PER_SM = 1 << 20, /* updates, to pay for each pile's launches */
    MOST_PILED = 1 << 29,          /* updates, to bound the scratch */
};

/* Starts to bring elements into the L2 cache, for all of a block's threads. */
static __device__ void prefetch_block(const void *array, unsigned size, uint64_t first,
                                      unsigned count) {
#ifdef __CUDA_ARCH__
    for (unsigned at = threadIdx.x * SECTOR_PAIR_BYTES; at < count * size;
         at += BUCKET_THREADS * SECTOR_PAIR_BYTES)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)array + first * size + at));
#endif
}

/* Merges a block's slots with those of the others that share its bucket. True for the last of them
 * to come, whose slots then hold the whole bucket. */
template <class Folder>
static __device__ bool meet(const struct buckets &buckets, unsigned bucket, unsigned shares,
                            const struct slots &slots) {
    unsigned packs = buckets.packs(slots.form);
    const struct slots merged = {buckets.meeting_slots + bucket * packs, slots.count, slots.form};
    EACH_TOGETHER (slot, threadIdx.x, (unsigned)slots.count, BUCKET_THREADS)
        Folder::merge(merged, slot, slots, slot);
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(!threadIdx.x &&
                          atomicAdd(&buckets.census->shares_done[bucket], 1U) == shares - 1))
        return false;
    __threadfence();
    for (unsigned at = threadIdx.x; at < packs * (PACK_BYTES / sizeof(wide)); at += BUCKET_THREADS)
        ((wide *)slots.words)[at] = ((volatile wide *)merged.words)[at];
    __syncthreads();
    return true;
}

template <class Folder>
static __global__ void __launch_bounds__(BUCKET_THREADS, 2)
    fold_bucket(const __grid_constant__ struct pass pass, struct buckets buckets) {
    using Record = record_of<typename Folder::Bits>;
    const struct slots slots = {dynamic_shared(), 1U << buckets.slot_bits, pass.form};
    if (buckets.counted && blockIdx.x >= buckets.census->share_count)
        return;
    struct bucket_share share =
        buckets.counted ? buckets.shares[blockIdx.x] : (struct bucket_share){blockIdx.x, 0};
    struct room room = buckets.room(share.bucket);
    unsigned shares = buckets.counted ? shares_of(room.capacity) : 1;
    unsigned first = share.bucket << buckets.slot_bits;
    unsigned begin = share.number * SHARE_RECORDS, size = buckets.sizes[share.bucket];
    if (shares > 1)
        size = min(size, begin + SHARE_RECORDS);
    fill_packs((uint4 *)slots.words, buckets.packs(pass.form), Folder::empty);
    unsigned width = min((unsigned)slots.count, (unsigned)pass.width - first);
    prefetch_block(pass.task.output.address, Folder::target_size(pass), pass.first + first, width);
    __syncthreads();

    const Record *records = (Record *)buckets.records + room.start;
    for (unsigned tile = begin; tile < size; tile += LOADS_AT_ONCE * BUCKET_THREADS) {
        Record loaded[LOADS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            unsigned at = tile + i * BUCKET_THREADS + threadIdx.x;
            loaded[i] = records[min(at, size - 1)];
        }
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            bool exists = tile + i * BUCKET_THREADS + threadIdx.x < size;
            unsigned slot = exists ? loaded[i].slot - first : NO_SLOT;
            auto term = Folder::term(pass, loaded[i].bits, &slot);
            if (slot != NO_SLOT)
                Folder::template add<true>(slots, slot, term);
            __syncwarp();
        }
    }
    __syncthreads();
    if (shares == 1 || meet<Folder>(buckets, share.bucket, shares, slots))
        finish_slots<Folder>(pass, slots, pass.first + first, threadIdx.x, width, BUCKET_THREADS);
}

/* Whether every update of the pass is in its bucket. Waits for the device. */
static bool all_dealt(struct scatter *scatter) {
    const struct report *report = scatter_wait(scatter);
    return report && !report->declined;
}

static unsigned most_shares(const struct pass &pass, const struct buckets &buckets) {
    return buckets.count + std::min(pass.listed.count, buckets.total) / SHARE_RECORDS;
}

template <class Folder>
static bool fold_all(struct scatter *scatter, const struct pass &pass,
                     const struct buckets &buckets) {
    scatter->target_changing = !pass.changes.values;
    run_launch(scatter->run, fold_bucket<Folder>,
               buckets.counted ? most_shares(pass, buckets) : buckets.count, BUCKET_THREADS,
               slot_bytes(pass.form) << buckets.slot_bits, pass, buckets);
    return scatter_proceed(scatter, pass.first + pass.width < pass.changes.count);
}

template <class Folder> static void allocate_records(struct run *run, struct buckets *buckets) {
    buckets->sizes = (unsigned *)run_scratch(run, buckets->count * sizeof(unsigned));
    buckets->records = run_scratch(run, buckets->total * sizeof(record_of<typename Folder::Bits>));
}

/* Until the slots outgrow the L2 cache, atomics are quicker than to count and deal again. */
static bool census_pays(const struct pass &pass) {
    size_t few = device_limits.l2_bytes * (pass.form.fold == FOLD_DIGITS ? 1 : 2);
    return pass.changes.count * slot_bytes(pass.form) > few;
}

template <class Folder>
static bool run_pass(struct scatter *scatter, const struct pass &pass, struct buckets *buckets) {
    if (!buckets->records)
        allocate_records<Folder>(scatter->run, buckets);
    buckets->count = divide_up(pass.width, 1U << buckets->slot_bits);
    buckets->counted = false;
    deal_all<typename Folder::Loader>(scatter, pass, *buckets);
    if (!all_dealt(scatter)) {
        if (!census_pays(pass))
            return false;
        if (!buckets->census)
            allocate_census(scatter->run, pass, buckets);
        deal_by_census<Folder>(scatter, pass, buckets);
        if (!all_dealt(scatter))
            return false;
    }
    return fold_all<Folder>(scatter, pass, *buckets);
}

/* A pile is a bucket of buckets: the records of one pass. */
struct piles : buckets {
    struct room rooms[MOST_PILES]; /* the host's copies */
    unsigned lengths[MOST_PILES];
};

/* Waits for the device. False if the deal has declined. */
template <class Folder>
static bool deal_piles(struct scatter *scatter, struct pass pass, struct piles *piles) {
    struct run *run = scatter->run;
    pass.width = pass.changes.count;
    piles->count = divide_up(pass.width, 1U << piles->slot_bits);
    piles->total = scatter->updates;
    piles->census = (struct bucket_census *)run_scratch(run, sizeof(struct bucket_census));
    allocate_records<Folder>(run, piles);
    deal_by_census<Folder>(scatter, pass, piles);
    if (!all_dealt(scatter))
        return false;
    run_copy(run, piles->rooms, piles->census->rooms, piles->count * sizeof *piles->rooms);
    run_copy(run, piles->lengths, piles->sizes, piles->count * sizeof *piles->lengths);
    return run_wait(run);
}

/* Deals the updates into piles first, so that each pass reads only its own. Their records are
 * private and in range, so no pass can decline. */
template <class Folder>
static bool run_piles(struct scatter *scatter, struct pass *pass, struct buckets buckets) {
    struct run *run = scatter->run;
    struct piles piles = {};
    piles.slot_bits = buckets.slot_bits + PILE_BITS;
    if (!deal_piles<Folder>(scatter, *pass, &piles))
        return false;
    buckets.count = 1U << PILE_BITS;
    buckets.total = std::max(1U, *std::max_element(piles.lengths, piles.lengths + piles.count));
    allocate_records<Folder>(run, &buckets);
    allocate_census(run, *pass, &buckets);
    fold_in_passes(pass, 1U << piles.slot_bits, [&](auto) {
        struct pass one = *pass;
        unsigned pile = one.first >> piles.slot_bits;
        one.listed = {{(record_of<typename Folder::Bits> *)piles.records + piles.rooms[pile].start},
                      piles.lengths[pile],
                      TYPE_NONE,
                      MEMORY_DEVICE};
        buckets.count = divide_up(one.width, 1U << buckets.slot_bits);
        deal_by_census<Folder>(scatter, one, &buckets);
        return fold_all<Folder>(scatter, one, buckets);
    });
    return true;
}

/* Buckets are as large as lets two blocks share a multiprocessor, if that leaves enough of them. */
static struct buckets plan_buckets(const struct scatter *scatter, const struct pass &pass) {
    uint64_t slots = pass.changes.count;
    struct buckets buckets = {NULL, NULL, 0, 0, 2};
    while (slot_bytes(pass.form) << (buckets.slot_bits + 1) <= device_limits.shared_bytes * 0.45 &&
           slots >> (buckets.slot_bits + 1) >= FEWEST_BUCKETS)
        buckets.slot_bits++;
    uint64_t all = divide_up(slots, 1U << buckets.slot_bits);
    uint64_t capacity = HEADROOM * (divide_up(scatter->updates, all * WARP) + 1) * WARP;
    uint64_t passes = divide_up(all, std::min<uint64_t>(MOST_BUCKETS, MOST_RECORDS / capacity + 1));
    /* Once the target is changing, it is too late to decline and ask for other scratch. */
    if (capacity <= MOST_CAPACITY && passes <= (pass.changes.values ? MOST_PASSES : 1)) {
        buckets.count = divide_up(all, passes);
        buckets.capacity = capacity;
        buckets.total = buckets.count * capacity;
    }
    return buckets;
}

/* Atomics are as quick on words or blind digits that fit the L2 cache, and on other digits that
 * nearly fit a block. */
static bool buckets_pay(const struct scatter *scatter, const struct pass &pass) {
    size_t few = pass.form.fold == FOLD_SUM                     ? device_limits.l2_bytes
                 : pass.form.fold == FOLD_DIGITS && !pass.blind ? 2 * device_limits.shared_bytes
                                                                : device_limits.l2_bytes / 2;
    return !pass.changes.elements && pass.task.output.memory == MEMORY_DEVICE &&
           scatter_updates_memory(scatter) == MEMORY_DEVICE &&
           pass.changes.count * slot_bytes(pass.form) > few &&
           scatter->updates >= FEWEST_UPDATES_PER_SM * device_limits.multiprocessors &&
           tile_space<record<wide>>::bytes(dealt_at_once<wide> * BUCKET_THREADS, MOST_BUCKETS) <=
               device_limits.shared_bytes;
}

static bool piles_pay(const struct scatter *scatter, uint64_t passes) {
    return passes >= FEWEST_PILED_PASSES && scatter->updates <= MOST_PILED &&
           scatter->updates >= (uint64_t)FEWEST_PILED_PER_SM * device_limits.multiprocessors;
}

void fold_in_buckets(struct scatter *scatter, struct pass *pass) {
    struct buckets buckets = plan_buckets(scatter, *pass);
    if (!buckets.count || !buckets_pay(scatter, *pass))
        return;
    uint64_t width = (uint64_t)buckets.count << buckets.slot_bits;
    if (piles_pay(scatter, divide_up(pass->changes.count, width)))
        with_folder(*pass, [&](auto folder) {
            return run_piles<decltype(folder)>(scatter, pass, buckets);
        });
    else
        fold_in_passes(pass, width, [&](auto folder) {
            return run_pass<decltype(folder)>(scatter, *pass, &buckets);
        });
}
