/* Medium and large converts. Their aligned groups go to a kernel that copies them, looks them up in
 * a table or works in cells. */
#include "kernels/cuda/convert/cells.cuh"

extern "C" {
#include "proto/validate.h"
}

enum { DEPTH = 4, TABLE_BYTES = 16 << 10 };

/* On a multiprocessor. A copy is a tenth slower if its registers leave room for fewer. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
enum { MOST_RESIDENT_THREADS = 2048 };
#else
enum { MOST_RESIDENT_THREADS = 1024 };
#endif

/* Past this the copy engines cross the bus faster than a kernel does. */
enum { MOST_BYTES_ACROSS = 8 << 20 };

static __global__ void __launch_bounds__(SWEEP_THREADS, MOST_RESIDENT_THREADS / SWEEP_THREADS)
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
    static constexpr int width = sweeping::width;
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
                                            word<width> bytes, unsigned group, bool writes,
                                            struct tally *tally) const {
        auto words = bits_as<pack<uint32_t, width / 4>>(bytes);
        const char *own_copy = (const char *)&entries[0][threadIdx.x % COPIES];
        entry found[width];
        unsigned sum = 0;
#pragma unroll
        for (int i = 0; i < width; i++) {
            unsigned byte = __byte_perm(words.at[i / 4], 0, 0x4440 + i % 4);
            found[i] = *(const entry *)(own_copy + byte * (unsigned)sizeof entries[0]);
            sum += (unsigned)found[i];
        }
        if (writes)
            pack_store(part.sweep.target, group, narrowed<to, sizeof(entry) / 2>(found));
        tally->flushed += sum % OUT_OF_RANGE;
        unsigned out_of_range = (uint16_t)sum / OUT_OF_RANGE;
        if (!plan.fails) {
            tally->clamped += out_of_range;
        } else if (out_of_range) {
            unsigned which = 0;
#pragma unroll
            for (int i = 0; i < width; i++)
                which |= (found[i] / OUT_OF_RANGE & 1) << i;
            tally_out_of_range(tally, true, which, part.sweep.first + (uint64_t)group * width);
        }
    }
};

template <int to>
static __global__ void __launch_bounds__(SWEEP_THREADS, 4)
    convert_by_table(const __grid_constant__ struct convert_launch launch) {
    __shared__ result_table<to> results;
    results.fill(launch);
    convert_own_part(launch, [&](auto &part, auto place, bool writes, auto *tally) INLINED {
        auto round = [&](const auto &words, unsigned group) INLINED {
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                if (group + k * SWEEP_THREADS < part.sweep.groups)
                    results.convert(launch.plan, part, words[k], group + k * SWEEP_THREADS, writes,
                                    tally);
        };
        result_table<to>::sweeping::for_each_round(part.sweep, place, round);
    });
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

/* Gathers parts of converts that are alike, and launches them. */
struct convert_launcher {
    struct run *run;
    struct convert_launch launch;
    struct convert_kernel kernel;

    convert_launcher(struct run *run, const struct task *task, struct gate gate)
        : run(run), launch{conversion_plan(task->input.type, task->output.type, &task->recipe),
                           rounding_at(&task->recipe, 0), decltype(launch.parts)(gate)},
          kernel(choose_kernel(&launch.plan)) {}

    void flush() {
        run_launch(run, kernel.function, launch.parts.blocks(), SWEEP_THREADS, 0, launch);
        launch.parts.count = 0;
    }

    /* So many groups, from element `first` on. */
    void add(struct medium_task medium, uint64_t first, uint64_t groups, bool writes) {
        const struct task *task = medium.task;
        struct convert_layout layout = convert_layout_of(task);
        struct sweep sweep = {(const char *)task->input.address + first * layout.from,
                              writes ? (char *)task->output.address + first * layout.to : NULL,
                              (unsigned)groups, first};
        uint64_t rounds = divide_up(groups, kernel.depth * SWEEP_THREADS);
        if (launch.parts.count == CONVERTS_IN_A_BUNDLE)
            flush();
        launch.parts.add(
            {sweep, task->recipe.base, (struct tally_scratch *)medium.scratch, task->checks_first},
            sweep_blocks(task, rounds, kernel.rounds));
    }
};

/* Calls add(first, groups) for the groups of one pass. Those that check cover the edges
 * too, the last by overlapping. Device memory is padded, so they need no margin. */
template <class Add> static void for_each_stretch(const struct task *task, bool writes, Add add) {
    struct convert_layout layout = convert_layout_of(task);
    if (writes) {
        add(layout.head, layout.groups);
    } else if (task->checks_first) {
        add(0, layout.count / layout.width);
        add(layout.count - layout.width, 1);
    }
}

static void launch_bundle(struct run *run, const struct medium_task *tasks, unsigned count,
                          struct gate gate) {
    convert_launcher launcher(run, tasks->task, gate);
    for (bool writes : {false, true}) {
        for (const struct medium_task *each = tasks; each < tasks + count; each++)
            for_each_stretch(each->task, writes, [&](uint64_t first, uint64_t groups) {
                launcher.add(*each, first, groups, writes);
            });
        launcher.flush();
    }
}

static bool needs_copy_engine(const struct task *task) {
    return conversion_is_copy(task->input.type, task->output.type) &&
           task->input.memory != task->output.memory &&
           span_bytes(&task->input) > MOST_BYTES_ACROSS;
}

static bool settles(const struct task *task) {
    struct convert_layout layout = convert_layout_of(task);
    return layout.groups * layout.width == layout.count &&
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
        [](const struct task *) -> size_t { return sizeof(struct tally_scratch); },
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
    struct scratch scratch = run_zeros(run, sizeof(struct tally_scratch));
    convert_launcher launcher(run, task, {});
    unsigned group_bytes = layout.width * (layout.from + layout.to);
    for (bool writes : {false, true})
        for_each_stretch(task, writes, [&](uint64_t first, uint64_t all_groups) {
            for_each_chunk(run, all_groups, group_bytes, [&](uint64_t group, uint64_t groups) {
                launcher.add({task, scratch.address}, first + group * layout.width, groups, writes);
                launcher.flush();
            });
        });
    run_conclude(run, scratch);
}
