/* Folds updates by atomics on slots in scratch memory, whatever the indices are. Atomics are slow
 * beyond the L2 cache, so many slots are taken a range at a time, each pass picking its updates
 * from all of them. */
#include "kernels/cuda/atomic/nearby.cuh"
#include "kernels/cuda/atomic/passes.cuh"

enum {
    FOLD_THREADS = 1024,
    FOLD_TILE = FOLD_THREADS * LOADS_AT_ONCE,
    MOST_CACHED_PASSES = 12, /* past this, reading the updates again costs more than it saves */
    LEAST_SCRATCH_BYTES = 256 << 20,
    SCRATCH_BYTES_PER_UPDATE = 32,
};

template <class Folder, class Index>
static __global__ void __launch_bounds__(FOLD_THREADS, 1)
    fold_updates(const __grid_constant__ struct pass pass, void *words, struct layout layout,
                 struct range updates) {
    fold_nearby<Folder, Index, FOLD_THREADS>(pass, {words, pass.width, pass.form}, layout, updates,
                                             blockIdx.x, gridDim.x);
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
            struct layout layout = plan_layout(pass, device_limits.shared_bytes, count / blocks);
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
