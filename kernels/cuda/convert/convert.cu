/* Medium and large converts. Their aligned groups go to a kernel that copies them, looks them up in
 * a table or works in lanes. */
#include "kernels/cuda/convert/edges.cuh"
#include "kernels/cuda/convert/lanes.cuh"

extern "C" {
#include "proto/validate.h"
}

enum { DEPTH = 4, TABLE_BYTES = 16 << 10 };

/* Past this the copy engines cross the bus faster than a kernel does. */
enum { MOST_BYTES_ACROSS = 8 << 20 };

static __global__ void __launch_bounds__(SWEEP_THREADS)
    copy_groups(const __grid_constant__ struct convert_launch launch) {
    launch.parts.run([&](const convert_part &part, struct block_place place) {
        const struct sweep &sweep = part.sweep;
        sweeper<1, 1, DEPTH>::for_each_round(sweep, place, [&](const uint4 *words, unsigned group) {
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                if (group + k * SWEEP_THREADS < sweep.groups)
                    ((uint4 *)sweep.target)[group + k * SWEEP_THREADS] = words[k];
        });
    });
}

/* A one-byte source has 256 values, so each block asks the reference for them all. An entry's upper
 * half is the result, and its two lowest bytes count events, so entries are summed whole. Threads
 * read different copies of the table, which lie in different banks. */
template <int to> struct result_table {
    using sweeping = sweeper<1, to, DEPTH>;
    using entry = word<to == 4 ? 8 : 4>;
    static constexpr int lanes = sweeping::lanes;
    enum { FLUSHED = 1, OUT_OF_RANGE = 1 << 8, COPIES = TABLE_BYTES / 256 / sizeof(entry) };
    entry entries[256][COPIES];

    __device__ void fill(const convert_launch &launch) {
        static_assert(SWEEP_THREADS == 256, "a thread makes each entry");
        struct rounded result = number_encode(
            launch.plan.to, number_decode(launch.plan.from, threadIdx.x), launch.rounding);
        unsigned events = result.event == EVENT_FLUSHED ? FLUSHED : result.event ? OUT_OF_RANGE : 0;
        for (unsigned copy = 0; copy < COPIES; copy++)
            entries[threadIdx.x][(copy + threadIdx.x) % COPIES] =
                (entry)result.bits << 4 * sizeof(entry) | events;
        __syncthreads();
    }

    __device__ __forceinline__ void convert(const conversion &plan, const convert_part &part,
                                            word<lanes> bytes, unsigned group,
                                            struct tally *tally) const {
        auto words = bits_as<pack<uint32_t, lanes / 4>>(bytes);
        const char *own_copy = (const char *)&entries[0][threadIdx.x % COPIES];
        entry found[lanes];
        unsigned sum = 0;
#pragma unroll
        for (int i = 0; i < lanes; i++) {
            unsigned byte = __byte_perm(words.lane[i / 4], 0, 0x4440 + i % 4);
            found[i] = *(const entry *)(own_copy + byte * (unsigned)sizeof entries[0]);
            sum += (unsigned)found[i];
        }
        pack_store(part.sweep.target, group, narrowed<to, sizeof(entry) / 2>(found));
        tally->flushed += sum % OUT_OF_RANGE;
        unsigned out_of_range = (uint16_t)sum / OUT_OF_RANGE;
        if (!plan.fails) {
            tally->clamped += out_of_range;
        } else if (out_of_range) {
            unsigned which = 0;
#pragma unroll
            for (int i = 0; i < lanes; i++)
                which |= (found[i] / OUT_OF_RANGE & 1) << i;
            tally_out_of_range(tally, true, which, part.sweep.first + (uint64_t)group * lanes);
        }
    }
};

template <int to>
static __global__ void __launch_bounds__(SWEEP_THREADS, 4)
    convert_by_table(const __grid_constant__ struct convert_launch launch) {
    __shared__ result_table<to> results;
    results.fill(launch);
    launch.parts.run([&](const convert_part &part, struct block_place place) INLINED {
        struct tally tally = {};
        auto round = [&](const auto &words, unsigned group) INLINED {
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                if (group + k * SWEEP_THREADS < part.sweep.groups)
                    results.convert(launch.plan, part, words[k], group + k * SWEEP_THREADS, &tally);
        };
        result_table<to>::sweeping::for_each_round(part.sweep, place, round);
        tally_flush(tally, part.slots);
    });
}

static __global__ void conclude(const __grid_constant__ struct task task, struct tally_slot *slots,
                                struct outcome *mailbox) {
    post_outcome(mailbox,
                 [&](struct outcome *outcome) { convert_conclude(&task, slots, outcome); });
}

static struct convert_kernel choose_kernel(const struct conversion *plan) {
    bool draws = plan->stochastic &&
                 (plan->encoder == ENCODE_ANY_FLOAT || plan->encoder == ENCODE_ANY_INTEGER);
    if (conversion_is_copy(plan->from, plan->to))
        return {copy_groups, DEPTH, 1};
    unsigned to = type_size(plan->to);
    if (type_size(plan->from) == 1 && to < 8 && !draws)
        return {to == 1   ? convert_by_table<1>
                : to == 2 ? convert_by_table<2>
                          : convert_by_table<4>,
                DEPTH, 2};
    return plan->wide ? wide_convert_kernel(plan) : narrow_convert_kernel(plan);
}

/* The launch for converts like this one, as yet with no parts. */
static struct convert_launch plan_launch(const struct task *task, struct gate gate) {
    return {conversion_plan(task->input.type, task->output.type, &task->recipe),
            rounding_at(&task->recipe, 0), decltype(convert_launch::parts)(gate)};
}

/* Adds so many of a task's groups, from `group` on. */
static void add_part(struct convert_launch *launch, const struct convert_kernel &kernel,
                     struct medium_task medium, uint64_t group, uint64_t groups) {
    const struct task *task = medium.task;
    struct convert_layout layout = convert_layout_of(task);
    uint64_t first = layout.head + group * layout.lanes;
    struct sweep sweep = {(const char *)task->input.address + first * layout.from,
                          (char *)task->output.address + first * layout.to, (unsigned)groups,
                          first};
    uint64_t rounds = divide_up(groups, kernel.depth * SWEEP_THREADS);
    launch->parts.add({sweep, task->recipe.base, (struct tally_slot *)medium.scratch},
                      sweep_blocks(task, rounds, kernel.rounds));
}

static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    struct convert_launch launch = plan_launch(tasks->task, gate);
    struct convert_kernel kernel = choose_kernel(&launch.plan);
    for (const struct medium_task *each = tasks; each < tasks + count; each++)
        add_part(&launch, kernel, *each, 0, convert_layout_of(each->task).groups);
    run_launch(run, kernel.function, launch.parts.blocks(), SWEEP_THREADS, 0, launch);
}

static bool needs_copy_engine(const struct task *task) {
    return conversion_is_copy(task->input.type, task->output.type) &&
           task->input.memory != task->output.memory &&
           span_bytes(&task->input) > MOST_BYTES_ACROSS;
}

static bool settles(const struct task *task) {
    struct convert_layout layout = convert_layout_of(task);
    return layout.groups * layout.lanes == layout.count &&
           !convert_can_fail(&task->recipe, task->input.type, task->output.type);
}

static bool alike(const struct task *one, const struct task *other) {
    return one->input.type == other->input.type && one->output.type == other->output.type &&
           one->recipe.round == other->recipe.round &&
           one->recipe.overflow == other->recipe.overflow && one->recipe.seed == other->recipe.seed;
}

const struct bundler *convert_bundler() {
    static const struct bundler bundler = {
        CONVERTS_IN_A_BUNDLE,
        [](const struct task *task) { return !needs_copy_engine(task); },
        settles,
        [](const struct task *) -> size_t { return TALLY_BYTES; },
        alike,
        launch_bundle};
    return &bundler;
}

void cuda_convert(struct run *run) {
    const struct task *task = run->task;
    struct convert_layout layout = convert_layout_of(task);
    if (needs_copy_engine(task))
        return for_each_chunk(run, layout.count, 1, [&](uint64_t first, uint64_t count) {
            run_copy(run, (char *)task->output.address + first,
                     (const char *)task->input.address + first, count);
        });
    struct tally_slot *slots = tally_open(run);
    unsigned group_bytes = layout.lanes * (layout.from + layout.to);
    for_each_chunk(run, layout.groups, group_bytes, [&](uint64_t group, uint64_t groups) {
        struct convert_launch launch = plan_launch(task, {});
        struct convert_kernel kernel = choose_kernel(&launch.plan);
        add_part(&launch, kernel, {task, slots}, group, groups);
        run_launch(run, kernel.function, launch.parts.blocks(), SWEEP_THREADS, 0, launch);
    });
    run_launch(run, conclude, 1, EDGE_THREADS, 0, *task, slots, (struct outcome *)run->mailbox);
    run_take_outcome(run);
}
