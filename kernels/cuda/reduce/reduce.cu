/* Medium and large reductions: chooses a kernel and a tiling. The last block of each tile writes
 * its results, so a reduction is one pass and, up to a chunk, one launch. */
#include <type_traits>

#include "kernels/cuda/reduce/elements.cuh"
#include "kernels/element/reduce/short_spread.h"

enum {
    SHORT_LENGTH = 64,
    SHORT_ROUNDS = 8, /* outputs for each thread of the kernel for short axes */
    STRIPS_FOR_EACH_THREAD = 16,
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

template <struct verdict reduce(const struct task *, uint64_t)>
static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    short_axis_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        uint64_t first = (part.first_block + place.block) * (SHORT_ROUNDS * TILE_THREADS);
        uint64_t end = min(first + SHORT_ROUNDS * TILE_THREADS, part.tiling.outputs);
        reduce_short_axes<reduce>(&part.task, &part.partials, first, end);
    });
}

/* With a thread to each row, rows of whole cache lines would all meet in one bank of the cache. */
static bool is_short(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    bool collides =
        recipe->inner == 1 && recipe->length * type_size(task->input.type) % CACHE_LINE_BYTES == 0;
    return recipe->length <= SHORT_LENGTH && !collides &&
           (reduce_can_be_short(recipe) || spread_can_be_short(task));
}

static bool reads_pairs(const struct task *task) { return task->aux.memory != MEMORY_NONE; }

static uint64_t input_bytes(const struct task *task) {
    return span_bytes(&task->input) + span_bytes(&task->aux);
}

static reduce_kernel *kernel_for(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    int op = recipe->op, type = task->input.type;
    if (is_short(task))
        return op_needs_squares(op) ? short_axis_kernel<reduce_short_spread>
                                    : short_axis_kernel<reduce_short_axis>;
    if (recipe->flags & FLAG_FROM_STATES)
        return states_kernel;
    if (reads_pairs(task))
        return pairs_kernel(task);
    if (!op_needs_squares(op))
        return op_seeks_extreme(op) ? extreme_kernel() : sum_kernel();
    if (recipe->outer * recipe->inner > 1)
        return op == OP_STATS ? axis_stats_kernel() : squares_kernel();
    /* Bytes gain more from loads that need no padding than they lose by being ranked. */
    bool bytes = type_size(type) == 1 && !type_is_float(type);
    return op == OP_STATS || bytes ? stats_kernel() : squares_kernel();
}

static unsigned resident_blocks(const struct task *task) {
    return device_limits.multiprocessors *
           (reads_pairs(task) ? PAIR_RESIDENT_BLOCKS : RESIDENT_BLOCKS);
}

/* So many blocks are brief, and fill `places` on the GPU a whole number of times. */
static uint64_t even_blocks(const struct task *task, uint64_t places) {
    bool on_host = task->input.memory == MEMORY_HOST || task->aux.memory == MEMORY_HOST;
    uint64_t bytes = on_host ? HOST_SEGMENT_BYTES : DEVICE_SEGMENT_BYTES;
    return divide_up(input_bytes(task) + 1, bytes * places) * places;
}

/* Where tiles are few. A share of the GPU never gives more segments than all of it would. */
static void cut_into_segments(struct tiling *tiling, const struct task *task, uint64_t places) {
    uint64_t blocks = min(even_blocks(task, places), even_blocks(task, resident_blocks(task)));
    uint64_t rounds = divide_up(tiling->segment_spans, tiling->shares);
    uint64_t segments = min(blocks / tiling->tiles, rounds);
    if (segments > 1) {
        tiling->segment_spans = divide_up(rounds, segments) * tiling->shares;
        tiling->segments = (unsigned)divide_up(rounds * tiling->shares, tiling->segment_spans);
    }
}

/* More threads to a row read it in longer runs, but each has its part to merge: little for an
 * extreme, much for totals. The figures are measured ones. */
static uint64_t threads_for_axis(const struct task *task, uint64_t strips) {
    uint64_t usual = strips / STRIPS_FOR_EACH_THREAD;
    if (task->recipe.inner > 1 || reads_pairs(task) || task->recipe.flags & FLAG_FROM_STATES)
        return usual;
    return op_seeks_extreme(task->recipe.op) ? max(usual, min(strips / 4, 4UL))
                                             : max(usual / 2, min(usual, 2UL));
}

static struct tiling plan_tiles(const struct task *task, uint64_t places) {
    const struct recipe *recipe = &task->recipe;
    uint64_t outputs = recipe->outer * recipe->inner;
    if (!outputs || is_short(task))
        return {outputs, divide_up(outputs, SHORT_ROUNDS * TILE_THREADS), 1, 1, 1, 1, 1};
    unsigned strip_length = strip_length_of(task);
    uint64_t strips = divide_up(recipe->length, strip_length);
    uint64_t to_fill_gpu = min(strips, resident_blocks(task) * TILE_THREADS / outputs);
    uint64_t threads = max(threads_for_axis(task, strips), to_fill_gpu);
    struct tiling tiling = tiling_for(task, threads, strip_length, MOST_SHARED_BYTES);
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
    return is_short(&part->task) ? 0 : tile_shared_bytes(&part->tiling, column_limbs(&part->task));
}

static uint64_t blocks_of(const struct reduce_part *part) {
    return part->tiling.tiles * part->tiling.segments;
}

/* The tasks share the GPU by their sizes, since each block has its sums to clear and to merge. */
static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    uint64_t all_bytes = 1;
    for (const struct medium_task *each = tasks; each < tasks + count; each++)
        all_bytes += input_bytes(each->task);
    reduce_bundle parts(gate);
    size_t shared_bytes = 0;
    for (const struct medium_task *each = tasks; each < tasks + count; each++) {
        uint64_t share = resident_blocks(each->task) * (input_bytes(each->task) + 1) / all_bytes;
        struct reduce_part part = {*each->task, plan_tiles(each->task, max(share, 1UL))};
        place_partials(&part, each->scratch);
        shared_bytes = max(shared_bytes, shared_bytes_of(&part));
        parts.add(part, (unsigned)blocks_of(&part));
    }
    run_launch(run, kernel_for(tasks->task), parts.blocks(), TILE_THREADS, shared_bytes, parts);
}

static size_t scratch_bytes(const struct task *task) {
    struct reduce_part part = {*task, plan_tiles(task, resident_blocks(task))};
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
    for (const struct span *span : {&part->task.input, &part->task.aux, &part->task.output})
        chunks += (span_bytes(span) - !!span->count) /
                  (span->memory == MEMORY_HOST ? HOST_CHUNK_BYTES : DEVICE_CHUNK_BYTES);
    uint64_t blocks =
        max(divide_up(blocks_of(part), chunks), (uint64_t)device_limits.multiprocessors);
    /* A launch that ends on a part fill leaves the GPU half idle. */
    uint64_t resident = resident_blocks(&part->task);
    return blocks > resident ? divide_up(blocks, resident) * resident : blocks;
}

static __global__ void post_report(const struct reduce_report *report, struct outcome *mailbox) {
    post_outcome(mailbox, [&](struct outcome *outcome) { report_to_outcome(report, outcome); });
}

void cuda_reduce(struct run *run) {
    struct reduce_part part = {*run->task, plan_tiles(run->task, resident_blocks(run->task))};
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
