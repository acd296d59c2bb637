/* Medium and large reductions: chooses a kernel and a tiling. A reduction is one pass, and up to a
 * chunk one launch, which conclude.cuh follows. */
#include <type_traits>

#include "kernels/cuda/reduce/elements.cuh"
#include "kernels/cuda/reduce/whole.cuh"
#include "kernels/element/reduce/short_spread.h"

enum {
    SHORT_LENGTH = 64,
    SHORT_COLUMN_LENGTH = 256,
    MOST_SHORT_ROUNDS = 8,   /* for a thread of a kernel for short axes */
    LEAST_ROUNDS_TO_CUT = 4, /* fewer take less time than a merge of segments */
    STRIPS_FOR_EACH_THREAD = 16,
    MOST_SHARED_BYTES = 40 << 10,
};
static constexpr uint64_t DEVICE_SEGMENT_BYTES = 2 << 20, HOST_SEGMENT_BYTES = 128 << 10;
static constexpr uint64_t WHOLE_SEGMENT_BYTES = 1 << 20; /* which cost less to merge */
static constexpr uint64_t DEVICE_CHUNK_BYTES = 2ULL << 30, HOST_CHUNK_BYTES = 32 << 20;

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    states_kernel(const __grid_constant__ reduce_bundle parts) {
    parts.run([](const reduce_part &part, struct block_place place) INLINED {
        tile_of_elements(&part.task, true, &part.tiling, &part.partials,
                         part.first_block + place.block, dynamic_shared());
    });
}

/* With a thread to each row, rows of whole cache lines would all meet in one bank of the cache. A
 * longer axis needs more outputs to keep the GPU busy. */
static bool is_short(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    bool collides =
        recipe->inner == 1 && recipe->length * type_size(task->input.type) % CACHE_LINE_BYTES == 0;
    bool in_columns = recipe->inner >= WARP / 2 && recipe->length <= SHORT_COLUMN_LENGTH &&
                      recipe->outer * recipe->inner >= recipe->length * TILE_THREADS;
    bool short_rows = recipe->length <= SHORT_LENGTH && !collides;
    return reduce_can_be_short(recipe) ? short_rows || (in_columns && has_quick_way(task))
                                       : short_rows && spread_can_be_short(task);
}

static bool reads_pairs(const struct task *task) { return task->aux.memory != MEMORY_NONE; }

static uint64_t input_bytes(const struct task *task) {
    return span_bytes(&task->input) + span_bytes(&task->aux);
}

static reduce_kernel *tile_kernel_for(const struct task *task) {
    int op = task->recipe.op;
    if (is_short(task))
        return short_axis_kernel(task);
    if (task->recipe.flags & FLAG_FROM_STATES)
        return states_kernel;
    if (reads_pairs(task))
        return pairs_kernel(task);
    if (!op_needs_squares(op))
        return op_seeks_extreme(op) ? extreme_kernel() : sum_kernel();
    return op == OP_STATS ? stats_kernel() : squares_kernel();
}

static whole_kernel *whole_kernel_for(const struct task *task) {
    int op = task->recipe.op, type = task->input.type;
    if (reads_pairs(task))
        return whole_pairs_kernel(task);
    if (!op_needs_squares(op))
        return op_seeks_extreme(op) ? whole_extreme_kernel() : whole_sum_kernel();
    /* Bytes gain more from loads that need no padding than they lose by being ranked. */
    bool bytes = type_size(type) == 1 && !type_is_float(type);
    return op == OP_STATS || bytes ? whole_stats_kernel() : whole_squares_kernel();
}

static const void *kernel_for(const struct task *task) {
    return is_whole(task) ? (const void *)whole_kernel_for(task)
                          : (const void *)tile_kernel_for(task);
}

static unsigned resident_blocks(const struct task *task) {
    if (!reads_pairs(task))
        return device_limits.multiprocessors * RESIDENT_BLOCKS;
    bool widens = task->recipe.op != OP_MAXDIFF && !has_like_pairs(task);
    return device_limits.multiprocessors *
           (widens ? PRODUCT_RESIDENT_BLOCKS : PAIR_RESIDENT_BLOCKS);
}

/* So many blocks are brief, and fill `places` on the GPU a whole number of times. */
static uint64_t even_blocks(const struct task *task, uint64_t places) {
    bool on_host = task->input.memory == MEMORY_HOST || task->aux.memory == MEMORY_HOST;
    uint64_t bytes = on_host          ? HOST_SEGMENT_BYTES
                     : is_whole(task) ? WHOLE_SEGMENT_BYTES
                                      : DEVICE_SEGMENT_BYTES;
    return divide_up(input_bytes(task) + 1, bytes * places) * places;
}

/* Where tiles are few. A share of the GPU never gives more segments than all of it would. */
static void cut_into_segments(struct tiling *tiling, const struct task *task, uint64_t places) {
    uint64_t blocks = min(even_blocks(task, places), even_blocks(task, resident_blocks(task)));
    uint64_t rounds = divide_up(tiling->segment_spans, tiling->shares);
    uint64_t segments = min(blocks / tiling->tiles, rounds);
    if (segments > 1 && (rounds >= LEAST_ROUNDS_TO_CUT || is_whole(task))) {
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

/* A tile is TILE_THREADS outputs for each span of its segment. */
static struct tiling plan_short_tiles(const struct task *task, uint64_t outputs, uint64_t places) {
    uint64_t together = outputs_together(task);
    uint64_t most_rounds = task->recipe.length > SHORT_LENGTH ? 1 : MOST_SHORT_ROUNDS * together;
    uint64_t rounds = min(outputs / (places * TILE_THREADS), most_rounds);
    rounds = max(rounds - rounds % together, together);
    return {outputs, divide_up(outputs, rounds * TILE_THREADS), rounds, 1, 1, 1, 1};
}

static struct tiling plan_tiles(const struct task *task, uint64_t places) {
    const struct recipe *recipe = &task->recipe;
    uint64_t outputs = recipe->outer * recipe->inner;
    if (!outputs || (is_short(task) && !is_whole(task)))
        return plan_short_tiles(task, outputs, places);
    unsigned strip_length = strip_length_of(task);
    uint64_t strips = divide_up(recipe->length, strip_length);
    uint64_t to_fill_gpu = min(strips, resident_blocks(task) * TILE_THREADS / outputs);
    uint64_t threads = max(threads_for_axis(task, strips), to_fill_gpu);
    struct tiling tiling = tiling_for(task, threads, strip_length, MOST_SHARED_BYTES);
    cut_into_segments(&tiling, task, places);
    return tiling;
}

/* Lays the partials out from `scratch`, the report first, and returns their size. */
static size_t place_partials(struct partials *partials, const struct task *task,
                             const struct tiling *tiling, void *scratch) {
    uint64_t merged = tiling->segments > 1 ? tiling->outputs : 0;
    uint64_t totals = op_seeks_extreme(task->recipe.op) ? 0 : merged;
    uintptr_t end = (uintptr_t)scratch;
    auto place = [&](auto *&array, uint64_t count) {
        array = (std::remove_reference_t<decltype(array)>)end;
        end += count * sizeof *array;
    };
    place(partials->report, 1);
    place(partials->censuses, totals);
    place(partials->limbs, totals * column_limbs(task));
    place(partials->entries, (merged - totals) * tiling->segments);
    place(partials->arrivals, merged);
    return end - (uintptr_t)scratch;
}

static size_t scratch_bytes(const struct task *task) {
    if (is_whole(task) && !op_seeks_extreme(task->recipe.op))
        return sizeof(struct whole_sums);
    struct tiling tiling = plan_tiles(task, resident_blocks(task));
    struct partials partials;
    return is_whole(task) ? tiling.segments * sizeof(struct extreme)
                          : place_partials(&partials, task, &tiling, NULL);
}

/* Some consecutive blocks of a task. */
struct piece {
    const struct task *task;
    void *scratch;
    struct tiling tiling;
    uint64_t first_block, blocks;
};

static struct piece all_blocks_of(const struct task *task, void *scratch, uint64_t places) {
    struct tiling tiling = plan_tiles(task, places);
    return {task, scratch, tiling, 0, tiling.tiles * tiling.segments};
}

static void launch_wholes(struct run *run, const struct piece *pieces, unsigned count,
                          struct gate gate) {
    whole_bundle parts(gate);
    for (const struct piece *each = pieces; each < pieces + count; each++) {
        const struct task *task = each->task;
        parts.add({task->input.address, task->aux.address, each->scratch, task->recipe.length,
                   (unsigned)each->first_block, (uint16_t)each->tiling.segment_spans,
                   task->recipe.flags, task->recipe.op, task->input.type, task->aux.type,
                   (uint8_t)(column_limbs(task) + each->tiling.bins)},
                  (unsigned)each->blocks);
    }
    run_launch(run, whole_kernel_for(pieces->task), parts.blocks(), TILE_THREADS, 0, parts);
}

static void launch_tiles(struct run *run, const struct piece *pieces, unsigned count,
                         struct gate gate) {
    reduce_bundle parts(gate);
    unsigned shared_bytes = 0;
    for (const struct piece *each = pieces; each < pieces + count; each++) {
        struct reduce_part part = {*each->task, each->tiling, {}, each->first_block};
        place_partials(&part.partials, each->task, &each->tiling, each->scratch);
        parts.add(part, (unsigned)each->blocks);
        if (!is_short(each->task))
            shared_bytes =
                max(shared_bytes, tile_shared_bytes(&each->tiling, column_limbs(each->task)));
    }
    run_launch(run, tile_kernel_for(pieces->task), parts.blocks(), TILE_THREADS, shared_bytes,
               parts);
}

static void launch_pieces(struct run *run, const struct piece *pieces, unsigned count,
                          struct gate gate) {
    (is_whole(pieces->task) ? launch_wholes : launch_tiles)(run, pieces, count, gate);
}

/* The tasks share the GPU by their sizes, since each block has its sums to clear and to merge. */
static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    if (count > REDUCTIONS_IN_A_BUNDLE && !is_whole(tasks->task)) {
        launch_bundle(run, tasks, REDUCTIONS_IN_A_BUNDLE, gate);
        return launch_bundle(run, tasks + REDUCTIONS_IN_A_BUNDLE, count - REDUCTIONS_IN_A_BUNDLE,
                             gate);
    }
    uint64_t all_bytes = 1;
    for (unsigned k = 0; k < count; k++)
        all_bytes += input_bytes(tasks[k].task);
    struct piece pieces[WHOLES_IN_A_BUNDLE];
    for (unsigned k = 0; k < count; k++) {
        const struct task *task = tasks[k].task;
        uint64_t share = resident_blocks(task) * (input_bytes(task) + 1) / all_bytes;
        pieces[k] = all_blocks_of(task, tasks[k].scratch, max(share, 1UL));
    }
    launch_pieces(run, pieces, count, gate);
}

const struct bundler *reduce_bundler() {
    static const struct bundler bundler = {WHOLES_IN_A_BUNDLE,
                                           [](const struct task *) { return true; },
                                           [](const struct task *) { return false; },
                                           scratch_bytes,
                                           [](const struct task *one, const struct task *other) {
                                               return kernel_for(one) == kernel_for(other);
                                           },
                                           launch_bundle};
    return &bundler;
}

static uint64_t blocks_in_a_chunk(const struct task *task, uint64_t all_blocks) {
    uint64_t chunks = 1;
    for (const struct span *span : {&task->input, &task->aux, &task->output})
        chunks += (span_bytes(span) - !!span->count) /
                  (span->memory == MEMORY_HOST ? HOST_CHUNK_BYTES : DEVICE_CHUNK_BYTES);
    uint64_t blocks = max(divide_up(all_blocks, chunks), (uint64_t)device_limits.multiprocessors);
    /* A launch that ends on a part fill leaves the GPU half idle. */
    uint64_t resident = resident_blocks(task);
    return blocks > resident ? divide_up(blocks, resident) * resident : blocks;
}

void cuda_reduce(struct run *run) {
    const struct task *task = run->task;
    struct scratch scratch = run_zeros(run, scratch_bytes(task));
    struct piece piece = all_blocks_of(task, scratch.address, resident_blocks(task));
    uint64_t blocks = piece.blocks, chunk = blocks_in_a_chunk(task, blocks);
    for (; piece.first_block < blocks; piece.first_block += chunk) {
        if (piece.first_block && !run_next_chunk(run))
            return;
        piece.blocks = min(chunk, blocks - piece.first_block);
        launch_pieces(run, &piece, 1, {});
    }
    run_conclude(run, scratch);
}
