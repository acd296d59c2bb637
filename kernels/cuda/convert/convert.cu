/* A large convert. Its aligned groups go to a kernel that copies them, looks them up in a table or
 * works in lanes, and the few elements around them to the reference. */
#include "kernels/cuda/convert/lanes.cuh"

enum { DEPTH = 4, LINE_BYTES = 128, TABLE_BYTES = 16 << 10 };

static __global__ void __launch_bounds__(SWEEP_THREADS)
    copy_groups(const __grid_constant__ struct convert_launch launch) {
    const struct sweep &sweep = launch.sweep;
    sweeper<1, 1, DEPTH>::for_each_round(sweep, [&](const uint4 *words, unsigned group) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (group + k * SWEEP_THREADS < sweep.groups)
                ((uint4 *)sweep.target)[group + k * SWEEP_THREADS] = words[k];
    });
}

/* A one-byte source has 256 values, so each block asks the reference for them all. An entry's upper
 * half is the result, and its two lowest bytes count events, so entries are summed whole. Threads
 * read different copies of the table, which lie in different banks. */
template <int to> struct table {
    using sweeping = sweeper<1, to, DEPTH>;
    using entry = word<to == 4 ? 8 : 4>;
    static constexpr int lanes = sweeping::lanes;
    enum { FLUSHED = 1, OUT_OF_RANGE = 1 << 8, COPIES = TABLE_BYTES / 256 / sizeof(entry) };
    entry entries[256][COPIES];

    __device__ void fill(const convert_launch &launch) {
        static_assert(SWEEP_THREADS == 256, "a thread makes each entry");
        struct rounded result =
            number_encode(launch.plan.to, number_decode(launch.plan.from, threadIdx.x),
                          rounding_at(&launch.recipe, 0));
        unsigned events = result.event == EVENT_FLUSHED ? FLUSHED : result.event ? OUT_OF_RANGE : 0;
        for (unsigned copy = 0; copy < COPIES; copy++)
            entries[threadIdx.x][(copy + threadIdx.x) % COPIES] =
                (entry)result.bits << 4 * sizeof(entry) | events;
        __syncthreads();
    }

    __device__ __forceinline__ void convert(const convert_launch &launch, word<lanes> bytes,
                                            unsigned group, struct tally *tally) const {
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
        pack_store(launch.sweep.target, group, narrowed<to, sizeof(entry) / 2>(found));
        tally->flushed += sum % OUT_OF_RANGE;
        unsigned out_of_range = (uint16_t)sum / OUT_OF_RANGE;
        if (!launch.plan.fails) {
            tally->clamped += out_of_range;
        } else if (out_of_range) {
            unsigned which = 0;
#pragma unroll
            for (int i = 0; i < lanes; i++)
                which |= (found[i] / OUT_OF_RANGE & 1) << i;
            tally_out_of_range(tally, true, which, launch.sweep.first + (uint64_t)group * lanes);
        }
    }
};

template <int to>
static __global__ void __launch_bounds__(SWEEP_THREADS, 4)
    convert_by_table(const __grid_constant__ struct convert_launch launch) {
    __shared__ table<to> results;
    results.fill(launch);
    struct tally tally = {};
    table<to>::sweeping::for_each_round(launch.sweep, [&](const auto &words, unsigned group) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (group + k * SWEEP_THREADS < launch.sweep.groups)
                results.convert(launch, words[k], group + k * SWEEP_THREADS, &tally);
    });
    tally_flush(tally, launch.slots);
}

/* The elements before `head` and from `tail` on. */
static __global__ void convert_edges(const __grid_constant__ struct task task, uint64_t head,
                                     uint64_t tail, struct tally_slot *slots) {
    struct tally tally = {};
    uint64_t index = threadIdx.x < head ? threadIdx.x : tail + (threadIdx.x - head);
    if (index < task.input.count) {
        uint64_t bits = element_load(task.input.address, type_size(task.input.type), index);
        struct rounded result = convert_element(&task, bits, index);
        element_store(task.output.address, type_size(task.output.type), index, result.bits);
        tally_note(&tally, result.event, index);
    }
    tally_flush(tally, slots);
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

static void launch_convert(struct run *run, const struct task *task, struct tally_slot *slots) {
    struct convert_launch launch = {
        conversion_plan(task->input.type, task->output.type, &task->recipe),
        {},
        task->recipe,
        slots};
    struct convert_kernel kernel = choose_kernel(&launch.plan);
    const char *source = (const char *)task->input.address;
    char *target = (char *)task->output.address;
    unsigned from = type_size(task->input.type);
    unsigned to = type_size(task->output.type);
    unsigned lanes = PACK_BYTES / std::max(from, to);

    /* Groups start on one of the target's cache lines, and leave a misaligned source its margin. */
    uint64_t count = task->input.count;
    uint64_t head = (0 - (uintptr_t)target) % LINE_BYTES / to;
    unsigned margin = (uintptr_t)(source + head * from) % (lanes * from) ? 4 : 0;
    head = std::min(head < margin ? head + LINE_BYTES / to : head, count);
    uint64_t groups = (count - std::min(head + margin, count)) / lanes;

    for_each_chunk(run, groups, lanes * (from + to), [&](uint64_t group, uint64_t chunk) {
        uint64_t first = head + group * lanes;
        launch.sweep = {source + first * from, target + first * to, (unsigned)chunk, first};
        uint64_t rounds = divide_up(chunk, kernel.depth * SWEEP_THREADS);
        run_launch(run, kernel.function, sweep_blocks(task, rounds, kernel.rounds), SWEEP_THREADS,
                   0, launch);
    });
    if (groups * lanes < count)
        run_launch(run, convert_edges, 1, SWEEP_THREADS, 0, *task, head, head + groups * lanes,
                   slots);
}

/* The copy engines cross the bus; within one memory a kernel is faster at odd alignments. */
static void copy(struct run *run) {
    struct task bytes = *run->task;
    bytes.input.count = bytes.output.count = span_bytes(&bytes.input);
    bytes.input.type = bytes.output.type = TYPE_U8;
    if (bytes.input.address == bytes.output.address)
        return;
    if (bytes.input.memory == bytes.output.memory)
        return launch_convert(run, &bytes, NULL);
    for_each_chunk(run, bytes.input.count, 1, [&](uint64_t first, uint64_t count) {
        run_copy(run, (char *)bytes.output.address + first, (char *)bytes.input.address + first,
                 count);
    });
}

void cuda_convert(struct run *run) {
    const struct task *task = run->task;
    if (conversion_is_copy(task->input.type, task->output.type))
        return copy(run);
    struct tally_slot *slots = tally_open(run);
    launch_convert(run, task, slots);
    if (!tally_close(run, slots))
        return;
    struct offenders *offenders = &run->outcome->offenders;
    uint64_t bits = fetch_element(run, &task->input, offenders->first_index - task->recipe.base);
    if (run_ok(run)) {
        offenders->first_bits = bits;
        offenders->first_type = task->input.type;
        run->outcome->status = STATUS_DOES_NOT_FIT;
    }
}
