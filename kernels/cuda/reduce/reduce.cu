/* Runs a large reduction: chooses a kernel and a tiling, and launches it in chunks. The last block
 * of each tile writes its results, so a reduction is one pass and, up to a chunk, one launch. */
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
    states_kernel(const __grid_constant__ struct reduce_launch launch) {
    tile_of_elements(&launch.task, true, &launch.tiling, &launch.partials,
                     launch.first_block + blockIdx.x, dynamic_shared());
}

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_BLOCKS)
    short_axis_kernel(const __grid_constant__ struct reduce_launch launch) {
    uint64_t first = (launch.first_block + blockIdx.x) * (SHORT_ROUNDS * TILE_THREADS);
    uint64_t end = min(first + SHORT_ROUNDS * TILE_THREADS, launch.tiling.outputs);
    reduce_short_axes(&launch.task, &launch.partials, first, end);
}

/* Cuts the axis so that blocks are brief and, where tiles are few, fill the GPU in even waves. */
static void cut_into_segments(struct tiling *tiling, const struct task *task) {
    uint64_t resident = device_limits.multiprocessors * RESIDENT_BLOCKS;
    uint64_t segment_bytes =
        task->input.memory == MEMORY_HOST ? HOST_SEGMENT_BYTES : DEVICE_SEGMENT_BYTES;
    uint64_t waves = divide_up(span_bytes(&task->input) + 1, segment_bytes * resident);
    uint64_t rounds = divide_up(tiling->segment_spans, tiling->shares);
    uint64_t segments = min(waves * resident / tiling->tiles, rounds);
    if (segments > 1) {
        tiling->segment_spans = divide_up(rounds, segments) * tiling->shares;
        tiling->segments = (unsigned)divide_up(rounds * tiling->shares, tiling->segment_spans);
    }
}

static struct tiling plan_tiles(const struct task *task) {
    const struct recipe *recipe = &task->recipe;
    unsigned batch_length =
        recipe->flags & FLAG_FROM_STATES ? 1 : BATCH_BYTES / type_size(task->input.type);
    uint64_t batches = divide_up(recipe->length, batch_length);
    uint64_t resident_threads = device_limits.multiprocessors * RESIDENT_BLOCKS * TILE_THREADS;
    uint64_t to_fill_gpu = min(batches, resident_threads / (recipe->outer * recipe->inner));
    uint64_t threads = max(batches / BATCHES_FOR_EACH_THREAD, to_fill_gpu);
    struct tiling tiling = tiling_for(task, threads, batch_length, MOST_SHARED_BYTES);
    cut_into_segments(&tiling, task);
    return tiling;
}

/* One allocation, so that one memset clears it. */
static struct partials open_partials(struct run *run, const struct tiling *tiling) {
    bool extreme = op_seeks_extreme(run->task->recipe.op);
    uint64_t merged = tiling->segments > 1 ? tiling->outputs : 0;
    uint64_t totals = extreme ? 0 : merged;
    uint64_t limbs = totals * column_limbs(run->task);
    size_t bytes = sizeof(struct reduce_report) + totals * sizeof(struct census) +
                   limbs * sizeof(int64_t) + 2 * merged * sizeof(unsigned);

    struct partials partials = {(struct reduce_report *)run_scratch(run, bytes),
                                (unsigned *)run->mailbox};
    if (extreme && merged)
        partials.entries =
            (struct extreme *)run_scratch(run, merged * tiling->segments * sizeof(struct extreme));
    if (!run_ok(run))
        return partials;
    run_memset(run, partials.report, 0, bytes);
    *partials.alarm = 0;
    partials.censuses = (struct census *)(partials.report + 1);
    partials.limbs = (int64_t *)(partials.censuses + totals);
    partials.leaders = (unsigned *)(partials.limbs + limbs);
    partials.arrivals = partials.leaders + merged;
    return partials;
}

static void launch_in_chunks(struct run *run, reduce_kernel *kernel, struct tiling tiling,
                             size_t shared_bytes) {
    const struct task *task = run->task;
    struct reduce_launch launch = {*task, tiling, open_partials(run, &tiling), 0};
    uint64_t chunks = 1;
    for (const struct span *span : {&task->input, &task->output})
        chunks += (span_bytes(span) - !!span->count) /
                  (span->memory == MEMORY_HOST ? HOST_CHUNK_BYTES : DEVICE_CHUNK_BYTES);
    uint64_t blocks = tiling.tiles * tiling.segments;
    uint64_t chunk_blocks = max(divide_up(blocks, chunks), (uint64_t)device_limits.multiprocessors);
    uint64_t wave = device_limits.multiprocessors * RESIDENT_BLOCKS;
    if (chunk_blocks > wave) /* a launch that ends on part of a wave leaves the GPU half idle */
        chunk_blocks = divide_up(chunk_blocks, wave) * wave;
    for (; launch.first_block < blocks; launch.first_block += chunk_blocks) {
        if (launch.first_block && !run_next_chunk(run))
            return;
        run_launch(run, kernel, (unsigned)min(chunk_blocks, blocks - launch.first_block),
                   TILE_THREADS, shared_bytes, launch);
    }
    if (!run_wait(run) || !*launch.partials.alarm)
        return;
    run_copy(run, run->mailbox, launch.partials.report, sizeof(struct reduce_report));
    if (run_wait(run))
        report_to_outcome((struct reduce_report *)run->mailbox, run->outcome);
}

void cuda_reduce(struct run *run) {
    const struct task *task = run->task;
    const struct recipe *recipe = &task->recipe;
    uint64_t outputs = recipe->outer * recipe->inner;
    if (!outputs)
        return;
    if (recipe->length <= SHORT_LENGTH && reduce_can_be_short(recipe)) {
        launch_in_chunks(run, short_axis_kernel,
                         {outputs, divide_up(outputs, SHORT_ROUNDS * TILE_THREADS), 1, 1, 1, 1, 1},
                         0);
        return;
    }
    reduce_kernel *kernel = recipe->flags & FLAG_FROM_STATES ? states_kernel
                            : op_seeks_extreme(recipe->op)   ? extreme_kernel()
                            : op_needs_squares(recipe->op)   ? squares_kernel()
                                                             : sum_kernel();
    struct tiling tiling = plan_tiles(task);
    launch_in_chunks(run, kernel, tiling, tile_shared_bytes(&tiling, column_limbs(task)));
}
