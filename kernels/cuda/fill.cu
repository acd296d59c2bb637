/* Medium and large fills. One that fails writes nothing. */
#include "kernels/cuda/fill.cuh"
#include "kernels/cuda/sweep.cuh"

enum { FILLS_IN_A_BUNDLE = 32 };
using fill_bundle = bundle<struct constant_fill, FILLS_IN_A_BUNDLE>;

static __global__ void fill_with_constants(const __grid_constant__ fill_bundle fills) {
    fills.run([](const struct constant_fill &fill, struct block_place place) {
        fill_constant(fill, place.block * SWEEP_THREADS + threadIdx.x,
                      place.blocks * SWEEP_THREADS);
    });
}

static __global__ void fill_at_random(const __grid_constant__ struct task task,
                                      struct filling filling, bool writes, uint64_t first,
                                      unsigned count, struct tally_slot *slots) {
    tally_flush(fill_varying(&task, &filling, writes, first, count,
                             blockIdx.x * SWEEP_THREADS + threadIdx.x, gridDim.x * SWEEP_THREADS),
                slots);
}

/* What an element costs: one that stands alone has its whole sector read and written. */
static uint64_t traffic_for_each(const struct task *task) {
    enum { SECTOR_BYTES = 32 };
    uint64_t size = type_size(task->output.type);
    uint64_t stride = task->recipe.stride;
    return stride == 1 ? size : 2 * std::min<uint64_t>(stride, SECTOR_BYTES / size) * size;
}

static void add_part(fill_bundle *fills, const struct task *task, uint64_t bits, uint64_t first,
                     uint64_t count) {
    unsigned width = task->recipe.stride > 1 ? 1 : PACK_BYTES / type_size(task->output.type);
    fills->add(constant_fill_of(task, bits, first, (unsigned)count),
               sweep_blocks(task, divide_up(count, width * SWEEP_THREADS), 4));
}

static void fill_all_alike(struct run *run, uint64_t bits) {
    const struct task *task = run->task;
    for_each_chunk(
        run, fill_count(task), traffic_for_each(task), [&](uint64_t first, uint64_t count) {
            fill_bundle fills;
            add_part(&fills, task, bits, first, count);
            run_launch(run, fill_with_constants, fills.blocks(), SWEEP_THREADS, 0, fills);
        });
}

static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    fill_bundle fills(gate);
    for (const struct medium_task *each = tasks; each < tasks + count; each++) {
        struct rounded value = fill_plan(each->task).toward;
        if (value.event != EVENT_OVERFLOW)
            add_part(&fills, each->task, value.bits, 0, fill_count(each->task));
    }
    run_launch(run, fill_with_constants, fills.blocks(), SWEEP_THREADS, 0, fills);
}

const struct bundler *fill_bundler() {
    static const struct bundler bundler = {
        FILLS_IN_A_BUNDLE,
        [](const struct task *task) { return !fill_plan(task).varies; },
        [](const struct task *task) { return fill_plan(task).toward.event != EVENT_OVERFLOW; },
        [](const struct task *) -> size_t { return 0; },
        [](const struct task *, const struct task *) { return true; },
        launch_bundle};
    return &bundler;
}

static void fill_each(struct run *run, struct filling filling, bool writes) {
    const struct task *task = run->task;
    struct scratch scratch = run_zeros(run, sizeof(struct tally_scratch));
    uint64_t cost = std::max<uint64_t>(traffic_for_each(task), sizeof(uint64_t));
    for_each_chunk(run, fill_count(task), cost, [&](uint64_t first, uint64_t count) {
        unsigned blocks = sweep_blocks(task, divide_up(count, SWEEP_THREADS), 64);
        run_launch(run, fill_at_random, blocks, SWEEP_THREADS, 0, *task, filling, writes, first,
                   (unsigned)count, (struct tally_slot *)scratch.address);
    });
    run_conclude(run, scratch);
}

void cuda_fill(struct run *run) {
    struct filling filling = fill_plan(run->task);
    if (!filling.varies) {
        if (fill_settle(run->task, filling.toward.event, run->outcome))
            fill_all_alike(run, filling.toward.bits);
        return;
    }
    if (filling.away.event == EVENT_OVERFLOW)
        fill_each(run, filling, false);
    fill_each(run, filling, true);
}
