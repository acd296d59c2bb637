/* Medium and large reductions: chooses a kernel and a tiling. The last block of each tile writes
 * its results, so a reduction is one pass and, up to a chunk, one launch. */
#include <type_traits>

#include "kernels/cuda/reduce/elements.cuh"

enum {
    SHORT_LENGTH = 64,
    SHORT_ROUNDS = 8, /* outputs for each thread of the kernel for short axes */
    BATCHES_FOR_EACH_THREAD = 16,
    RESIDENT_BLOCKS = 4,
    MOST_SHARED_BYTES = 40 << 10,
};
static constexpr uint64_t DEVICE_SEGMENT_BYTES = 2 << 20, HOST_SEGMENT_BYTES = 128 << 10;
static constexpr uint64_t DEVICE_CHUNK_BYTES = 2ULL << 30, HOST_CHUNK_BYTES = 32 << 20;

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    states_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        tile_of_elements(&part.task, true, &part.tiling, &part.partials,
                         part.first_block + place.block, dynamic_shared());
    });
}

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    short_axis_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        uint64_t first = (part.first_block + place.block) * (SHORT_ROUNDS * TILE_THREADS);
        uint64_t end = min(first + SHORT_ROUNDS * TILE_THREADS, part.tiling.outputs);
        reduce_short_axes(&part.task, &part.partials, first, end);
    });
}

static reduce_kernel *kernel_for(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    return recipe->length <= SHORT_LENGTH && reduce_can_be_short(recipe) ? short_axis_kernel
           : recipe->flags & FLAG_FROM_STATES                            ? states_kernel
           : op_seeks_extreme(recipe->op)                                ? extreme_kernel()
           : op_needs_squares(recipe->op)                                ? squares_kernel()
                                                                         : sum_kernel();
}

static unsigned resident_blocks() { return device_limits.multiprocessors * RESIDENT_BLOCKS; }

/* So many blocks are brief, and fill `places` on the GPU a whole number of times. */
static uint64_t even_blocks(const struct task *task, uint64_t places) {
    uint64_t bytes = task->input.memory == MEMORY_HOST ? HOST_SEGMENT_BYTES : DEVICE_SEGMENT_BYTES;
    return divide_up(span_bytes(&task->input) + 1, bytes * places) * places;
}

/* Where tiles are few. A share of the GPU never gives more segments than all of it would. */
static void cut_into_segments(struct tiling *tiling, const struct task *task, uint64_t places) {
    uint64_t blocks = min(even_blocks(task, places), even_blocks(task, resident_blocks()));
    uint64_t rounds = divide_up(tiling->segment_spans, tiling->shares);
    uint64_t segments = min(blocks / tiling->tiles, rounds);
    if (segments > 1) {
        tiling->segment_spans = divide_up(rounds, segments) * tiling->shares;
        tiling->segments = (unsigned)divide_up(rounds * tiling->shares, tiling->segment_spans);
    }
}

static struct tiling plan_tiles(const struct task *task, uint64_t places) {
    const struct recipe *recipe = &task->recipe;
    uint64_t outputs = recipe->outer * recipe->inner;
    if (!outputs || kernel_for(task) == short_axis_kernel)
        return {outputs, divide_up(outputs, SHORT_ROUNDS * TILE_THREADS), 1, 1, 1, 1, 1};
    unsigned batch_length =
        recipe->flags & FLAG_FROM_STATES ? 1 : BATCH_BYTES / type_size(task->input.type);
    uint64_t batches = divide_up(recipe->length, batch_length);
    uint64_t to_fill_gpu = min(batches, resident_blocks() * TILE_THREADS / outputs);
    uint64_t threads = max(batches / BATCHES_FOR_EACH_THREAD, to_fill_gpu);
    struct tiling tiling = tiling_for(task, threads, batch_length, MOST_SHARED_BYTES);
    cut_into_segments(&tiling, task, places);
    return tiling;
}

/* Lays the partials out from `scratch`, the report first, and returns their size. */
static size_t place_partials(struct reduce_part *part, void *scratch) {
    const struct tiling *tiling = &part->tiling;
    uint64_t merged = tiling->segments > 1 ? tiling->outputs : 0;
    uint64_t totals = op_seeks_extreme(part->task.recipe.op) ? 0 : merged;
    uintptr_t end = (uintptr_t)scratch;
    auto place = [&](auto *&array, uint64_t count) {
        array = (std::remove_reference_t<decltype(array)>)end;
        end += count * sizeof *array;
    };
    struct partials *partials = &part->partials;
    place(partials->report, 1);
    place(partials->censuses, totals);
    place(partials->limbs, totals * column_limbs(&part->task));
    place(partials->entries, (merged - totals) * tiling->segments);
    place(partials->leaders, merged);
    place(partials->arrivals, merged);
    return end - (uintptr_t)scratch;
}

static size_t shared_bytes_of(const struct reduce_part *part) {
    return kernel_for(&part->task) == short_axis_kernel
               ? 0
               : tile_shared_bytes(&part->tiling, column_limbs(&part->task));
}

static uint64_t blocks_of(const struct reduce_part *part) {
    return part->tiling.tiles * part->tiling.segments;
}

/* The tasks share the GPU by their sizes, since each block has its sums to clear and to merge. */
static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    uint64_t all_bytes = 1;
    for (const struct medium_task *each = tasks; each < tasks + count; each++)
        all_bytes += span_bytes(&each->task->input);
    reduce_bundle parts(gate);
    size_t shared_bytes = 0;
    for (const struct medium_task *each = tasks; each < tasks + count; each++) {
        uint64_t share = resident_blocks() * (span_bytes(&each->task->input) + 1) / all_bytes;
        struct reduce_part part = {*each->task, plan_tiles(each->task, max(share, 1UL))};
        place_partials(&part, each->scratch);
        shared_bytes = max(shared_bytes, shared_bytes_of(&part));
        parts.add(part, (unsigned)blocks_of(&part));
    }
    run_launch(run, kernel_for(tasks->task), parts.blocks(), TILE_THREADS, shared_bytes, parts);
}

static size_t scratch_bytes(const struct task *task) {
    struct reduce_part part = {*task, plan_tiles(task, resident_blocks())};
    return place_partials(&part, NULL);
}

const struct bundler *reduce_bundler() {
    static const struct bundler bundler = {REDUCTIONS_IN_A_BUNDLE,
                                           [](const struct task *) { return true; },
                                           [](const struct task *) { return false; },
                                           scratch_bytes,
                                           [](const struct task *one, const struct task *other) {
                                               return kernel_for(one) == kernel_for(other);
                                           },
                                           launch_bundle};
    return &bundler;
}

static uint64_t blocks_in_a_chunk(const struct reduce_part *part) {
    uint64_t chunks = 1;
    for (const struct span *span : {&part->task.input, &part->task.output})
        chunks += (span_bytes(span) - !!span->count) /
                  (span->memory == MEMORY_HOST ? HOST_CHUNK_BYTES : DEVICE_CHUNK_BYTES);
    uint64_t blocks =
        max(divide_up(blocks_of(part), chunks), (uint64_t)device_limits.multiprocessors);
    /* A launch that ends on a part fill leaves the GPU half idle. */
    return blocks > resident_blocks() ? divide_up(blocks, resident_blocks()) * resident_blocks()
                                      : blocks;
}

static __global__ void post_report(const struct reduce_report *report, struct outcome *mailbox) {
    post_outcome(mailbox, [&](struct outcome *outcome) { report_to_outcome(report, outcome); });
}

void cuda_reduce(struct run *run) {
    struct reduce_part part = {*run->task, plan_tiles(run->task, resident_blocks())};
    size_t bytes = place_partials(&part, NULL);
    place_partials(&part, run_scratch(run, bytes));
    run_memset(run, part.partials.report, 0, bytes);
    uint64_t blocks = blocks_of(&part), chunk = blocks_in_a_chunk(&part);
    for (; part.first_block < blocks; part.first_block += chunk) {
        if (part.first_block && !run_next_chunk(run))
            return;
        reduce_bundle parts;
        parts.add(part, (unsigned)min(chunk, blocks - part.first_block));
        run_launch(run, kernel_for(run->task), parts.blocks(), TILE_THREADS, shared_bytes_of(&part),
                   parts);
    }
    run_launch(run, post_report, 1, 1, 0, part.partials.report, (struct outcome *)run->mailbox);
    run_take_outcome(run);
}
