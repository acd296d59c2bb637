/* Folds updates by atomics on slots in scratch memory, whatever the indices are. Atomics are quick
 * in shared memory, fair in the L2 cache and slow beyond it. So each block keeps the first slots in
 * its shared memory, with a small cache for any others that are hot, and many slots are taken a
 * range at a time, each pass picking its updates from all of them. */
#include "kernels/cuda/atomic/folders.cuh"

enum {
    FOLD_THREADS = 1024,
    FOLD_TILE = FOLD_THREADS * LOADS_AT_ONCE,
    MOST_CACHE_LINE_BITS = 9,
    MOST_CACHED_PASSES = 12, /* past this, reading the updates again costs more than it saves */
    LEAST_SCRATCH_BYTES = 256 << 20,
    SCRATCH_BYTES_PER_UPDATE = 32,
};

/* A block's shared memory: `resident` slots, then cache lines, then a tag for each of those. */
struct layout {
    unsigned resident, cache_line_bits;
    size_t bytes;
};

/* A tag is a slot plus one. The first slot to want a line keeps it, and a hot one comes early. */
struct nearby : layout {
    struct slots lines;
    unsigned *tags;

    __device__ nearby(struct layout plan, struct slot_form form, unsigned empty) : layout(plan) {
        unsigned *memory = (unsigned *)dynamic_shared();
        lines = {memory, resident + (1U << cache_line_bits), form};
        unsigned words = (unsigned)lines.count * slot_bytes(form) / sizeof *memory;
        tags = memory + words;
        for (unsigned at = threadIdx.x; at < words + (1U << cache_line_bits); at += FOLD_THREADS)
            memory[at] = at < words ? empty : 0;
    }

    __device__ unsigned line_of(unsigned slot) const {
        if (slot < resident)
            return slot;
        unsigned line = slot * 0x9e3779b1U >> (32 - cache_line_bits);
        unsigned tag = *(volatile unsigned *)&tags[line];
        if (!tag)
            tag = atomicCAS(&tags[line], 0U, slot + 1);
        return !tag || tag == slot + 1 ? resident + line : NO_SLOT;
    }

    __device__ unsigned slot_of(unsigned line) const {
        return line < resident ? line : tags[line - resident] - 1;
    }
};

/* Out of line, which keeps the record out of the registers. */
static __device__ __noinline__ void note_fault(struct fault_record *record, uint64_t update,
                                               uint64_t index) {
    fault_merge(record, {1, update, index});
}

template <class Folder, class Index>
static __global__ void __launch_bounds__(FOLD_THREADS, 1)
    fold_updates(const __grid_constant__ struct pass pass, void *words, struct layout layout,
                 struct range updates) {
    const struct slots slots = {words, pass.width, pass.form};
    const struct nearby nearby(layout, pass.form, Folder::empty);
    __syncthreads();

    struct fault_record bad = {};
    int count = (int)(updates.end - updates.begin);
    for (int tile = blockIdx.x * FOLD_TILE; tile < count; tile += gridDim.x * FOLD_TILE) {
        update_batch<Folder, Index, FOLD_THREADS, LOADS_AT_ONCE> batch(
            pass, updates, tile + threadIdx.x,
            [&](uint64_t update, uint64_t index) { note_fault(&bad, update, index); });
#pragma unroll
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            unsigned slot = batch.slots[i];
            auto term = Folder::term(pass, batch.bits[i], &slot);
            unsigned line = slot == NO_SLOT ? NO_SLOT : nearby.line_of(slot);
            if (line != NO_SLOT)
                Folder::template add<true>(nearby.lines, line, term);
            else if (slot != NO_SLOT)
                Folder::template add<false>(slots, slot, term);
            __syncwarp();
        }
    }
    report_fault(pass.report, FAULT_INDEX, bad);
    __syncthreads();

    /* Blocks start at different lines, so that they do not queue for the same words. */
    unsigned lines = (unsigned)nearby.lines.count;
    unsigned start = blockIdx.x * FOLD_THREADS % lines;
    EACH_TOGETHER (at, threadIdx.x, lines, FOLD_THREADS) {
        unsigned line = at + start < lines ? at + start : at + start - lines;
        Folder::merge(slots, nearby.slot_of(line), nearby.lines, line);
    }
}

template <class Folder>
static __global__ void __launch_bounds__(ATOMIC_THREADS, 4)
    finish(const __grid_constant__ struct pass pass, void *words, struct range range) {
    finish_slots<Folder>(pass, {words, pass.width, pass.form}, pass.first,
                         range.begin + blockIdx.x * blockDim.x + threadIdx.x, range.end,
                         gridDim.x * blockDim.x);
}

static __global__ void __launch_bounds__(ATOMIC_THREADS)
    clear(uint4 *memory, unsigned word, struct range packs) {
    EACH_IN_GRID (at, packs)
        memory[at] = {word, word, word, word};
}

/* Resident slots pay only if a fair share of the updates go to them, several to each. */
static struct layout plan_layout(const struct pass &pass, uint64_t updates_per_block) {
    size_t line_bytes = slot_bytes(pass.form);
    size_t budget = device_limits.shared_bytes;
    unsigned bits = MOST_CACHE_LINE_BITS;
    while (line_bytes << bits > budget / 2)
        bits--;
    size_t cache_bytes = (line_bytes + sizeof(unsigned)) << bits;
    uint64_t room = (budget - cache_bytes) / line_bytes;
    bool pays = pass.changes.count <= std::min(8 * room, updates_per_block);
    unsigned resident = pays ? std::min(pass.width, room) : 0;
    return {resident, bits, resident * line_bytes + cache_bytes};
}

static uint64_t slot_packs(struct slot_form form, uint64_t count) {
    return divide_up(count * slot_bytes(form), PACK_BYTES);
}

template <class Folder>
static bool run_pass(struct scatter *scatter, const struct pass &pass, void *words) {
    struct run *run = scatter->run;
    using Adder = typename adder_of<Folder>::Adder;
    auto fold = type_size(pass.listed.type) == 4 ? fold_updates<Adder, unsigned>
                                                 : fold_updates<Adder, wide>;
    for_chunks(scatter, slot_packs(pass.form, pass.width), MEMORY_DEVICE,
               [&](unsigned blocks, struct range packs) {
                   run_launch(run, clear, blocks, ATOMIC_THREADS, 0, (uint4 *)words, Folder::empty,
                              packs);
               });
    for_chunks(
        scatter, scatter->updates, scatter_updates_memory(scatter),
        [&](unsigned, struct range updates) {
            uint64_t count = updates.end - updates.begin;
            unsigned blocks =
                std::min<uint64_t>(divide_up(count, FOLD_TILE), device_limits.multiprocessors);
            struct layout layout = plan_layout(pass, count / blocks);
            run_launch(run, fold, blocks, FOLD_THREADS, layout.bytes, pass, words, layout, updates);
        });
    scatter->target_changing = !pass.changes.values;
    for_chunks(scatter, pass.width, pass.task.output.memory,
               [&](unsigned blocks, struct range slots) {
                   run_launch(run, finish<Folder>, blocks, ATOMIC_THREADS, 0, pass, words, slots);
               });
    return scatter_proceed(scatter, pass.first + pass.width < pass.changes.count);
}

/* Claimed slots are used nearly in order, so they gain nothing from the cache. */
static uint64_t slots_per_pass(const struct scatter *scatter, const struct pass &pass) {
    uint64_t count = pass.changes.count - pass.first;
    uint64_t budget = LEAST_SCRATCH_BYTES + SCRATCH_BYTES_PER_UPDATE * scatter->updates;
    uint64_t passes =
        divide_up(count, std::min<uint64_t>(budget / slot_bytes(pass.form), INT32_MAX));
    uint64_t busy_bytes = pass.form.word_size * std::max(pass.form.window.digits - 1, 1);
    uint64_t cached_passes = divide_up(count * busy_bytes, device_limits.l2_bytes / 2);
    if (!pass.changes.elements && cached_passes <= MOST_CACHED_PASSES)
        passes = std::max(passes, cached_passes);
    return divide_up(count, passes);
}

void fold_by_atomics(struct scatter *scatter, struct pass *pass) {
    uint64_t width = slots_per_pass(scatter, *pass);
    void *words = run_scratch(scatter->run, slot_packs(pass->form, width) * PACK_BYTES);
    auto run_next = [&](auto folder) { return run_pass<decltype(folder)>(scatter, *pass, words); };
    fold_in_passes(pass, width, run_next);
}
