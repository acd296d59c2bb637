/* A medium or a large scale task. Where a team can hold a whole tile, quantizing reads memory once;
 * a larger tile is measured in one pass and divided in another. */
#include "kernels/cuda/scale/blocks.cuh"
#include "kernels/cuda/scale/groups.cuh"
#include "kernels/cuda/scale/patch.cuh"

enum scale_pass {
    PASS_WHOLE,    /* finds each tile's scale and applies it */
    PASS_MEASURE,  /* raises `largest` */
    PASS_MEASURED, /* applies the scales that follow from `largest` */
    PASS_GIVEN,
};

struct scale_launch {
    struct task task;
    struct conversion to_f32, from_f32;
    struct patching cut;
    enum scale_pass pass;
    uint64_t first, end; /* patches; or elements, for scale_each */
    unsigned *largest;
    struct tally_scratch *scratch;
    struct gate gate;
};

enum { REFERENCE_ELEMENT_COST = 32 }; /* in bytes of memory that take as long */

static __device__ __noinline__ struct tally scale_by_reference(const struct task *task, float scale,
                                                               uint64_t first, unsigned count) {
    struct tally tally = {};
    for (uint64_t i = first; i < first + count; i++) {
        uint64_t bits = element_load(task->input.address, type_size(task->input.type), i);
        struct scaled result =
            scale_element(task, element_as_f32(task->input.type, bits), scale, i);
        element_store(task->output.address, type_size(task->output.type), i, result.bits);
        tally_note(&tally, result.event, i);
    }
    return tally;
}

/* For what patches do not suit: tiles a few columns wide, and the rarer rounding modes. */
static __global__ void scale_each(const __grid_constant__ struct scale_launch launch) {
    struct passage passage(launch.gate);
    if (!may_scale(passage, launch.task, launch.scratch))
        return;
    const struct recipe *recipe = &launch.task.recipe;
    const float *scales = (const float *)launch.task.aux.address;
    struct tally tally = {};
    for (uint64_t i = launch.first + blockIdx.x * SWEEP_THREADS + threadIdx.x; i < launch.end;
         i += gridDim.x * SWEEP_THREADS) {
        float scale = scales[scale_tile_at(recipe, i / recipe->length, i % recipe->length)];
        tally_add(&tally, scale_by_reference(&launch.task, scale, i, 1));
    }
    tally_flush(tally, launch.scratch->slots);
}

/* As many as the registers take, since to find a patch costs hundreds of instructions. */
static constexpr int groups_held(int width) { return width > 1 ? 8 : 32; }

template <class Scaler> constexpr int held_by = groups_held(Scaler::width);

/* All of the block's threads call it. */
template <class Scaler>
static __device__ __forceinline__ float
scale_of(const scale_launch &launch, const struct patch &patch, unsigned member,
         const typename Scaler::input (&inputs)[held_by<Scaler>]) {
    float *scales = (float *)launch.task.aux.address;
    if constexpr (Scaler::measures) {
        if (launch.pass != PASS_GIVEN) {
            uint32_t largest =
                launch.pass == PASS_MEASURED
                    ? launch.largest[patch.tile]
                    : team_max(launch.cut.team, Scaler::largest(launch.to_f32, inputs));
            bool reports = member == 0 && patch.rows;
            if (reports && launch.pass == PASS_MEASURE)
                atomicMax(&launch.largest[patch.tile], largest);
            else if (reports && patch.leads_tile)
                scales[patch.tile] = scale_for(largest);
            return scale_for(largest);
        }
    }
    return scales[patch.tile];
}

template <class Scaler>
static __device__ __forceinline__ void scale_patch(const scale_launch &launch,
                                                   const struct patch &patch, unsigned member,
                                                   struct tally *tally) {
    using input = typename Scaler::input;
    const struct task *task = &launch.task;
    struct share share = share_of(launch.cut, patch, member);
    const auto *source = (const word<sizeof(input)> *)task->input.address + share.first;
    input inputs[held_by<Scaler>];
#pragma unroll
    for (int k = 0; k < held_by<Scaler>; k++, source += share.step)
        inputs[k] = bits_as<input>(k * share.pace < share.room ? *source : word<sizeof(input)>{});
    float scale = scale_of<Scaler>(launch, patch, member, inputs);
    if (launch.pass == PASS_MEASURE)
        return;

    auto *target = (typename Scaler::output *)task->output.address + share.first;
    float reciprocal = 1 / scale;
    unsigned left_over = 0;
    static_assert(held_by<Scaler> <= 8 * sizeof left_over, "it has a bit for each group");
#pragma unroll
    for (int k = 0; k < held_by<Scaler>; k++, target += share.step) {
        if (k * share.pace >= share.room)
            break;
        typename Scaler::output results;
        unsigned flushed = 0;
        bool done = Scaler::apply(launch.to_f32, launch.from_f32, inputs[k], scale, reciprocal,
                                  &results, &flushed);
        pack_store(target, 0, results);
        if (done && scale_is_ordinary(scale))
            tally->flushed += flushed;
        else
            left_over |= 1U << k;
    }
    for (; left_over; left_over &= left_over - 1) {
        uint64_t group = share.first + (__ffs(left_over) - 1) * share.step;
        tally_add(tally, scale_by_reference(task, scale, group * Scaler::width, Scaler::width));
    }
}

template <class Scaler>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    scale_patches(const __grid_constant__ struct scale_launch launch) {
    struct passage passage(launch.gate);
    if (!may_scale(passage, launch.task, launch.scratch))
        return;
    unsigned teams = blockDim.x / launch.cut.team;
    unsigned team = threadIdx.x / launch.cut.team;
    struct tally tally = {};
    for (uint64_t first = launch.first + blockIdx.x * teams; first < launch.end;
         first += gridDim.x * teams) {
        bool idle = first + team >= launch.end; /* but it takes part in its warp's shuffles */
        struct patch patch = patch_at(launch.cut, idle ? first : first + team);
        patch.rows = idle ? 0 : patch.rows;
        scale_patch<Scaler>(launch, patch, threadIdx.x - team * launch.cut.team, &tally);
    }
    tally_flush(tally, launch.scratch->slots);
}

template <class Scaler>
static void launch_pass(struct run *run, scale_launch launch, enum scale_pass pass) {
    const struct task *task = &launch.task;
    const struct patching *cut = &launch.cut;
    unsigned threads = cut->team > WARP ? cut->team : SWEEP_THREADS;
    uint64_t patches = task->aux.count * patches_in_tile(cut);
    uint64_t patch_bytes = divide_up(span_bytes(&task->input) + span_bytes(&task->output), patches);
    launch.pass = pass;
    for_each_chunk(run, patches, patch_bytes, [&](uint64_t first, uint64_t count) {
        launch.first = first;
        launch.end = first + count;
        unsigned blocks = sweep_blocks(task, divide_up(count, threads / cut->team), 1);
        run_launch(run, scale_patches<Scaler>, blocks, threads, 0, launch);
    });
}

/* One tile is one long row. */
static struct recipe shape_of(const struct task *task) {
    struct recipe recipe = task->recipe;
    if (task->aux.count == 1) {
        recipe.outer = recipe.tile_rows = 1;
        recipe.length = recipe.tile_columns = task->input.count;
    }
    return recipe;
}

/* Groups fill a pack on their wider side if every tile's rows allow it, and are single if not. */
static int group_width(const struct task *task) {
    struct recipe shape = shape_of(task);
    unsigned from = type_size(task->input.type), to = type_size(task->output.type);
    unsigned width = PACK_BYTES / std::max(from, to);
    bool fits = shape.length % width == 0 &&
                std::min(shape.tile_columns, shape.length) % width == 0 &&
                (uintptr_t)task->input.address % (width * from) == 0 &&
                (uintptr_t)task->output.address % (width * to) == 0;
    return fits ? width : 1;
}

static struct patching patching_for(const struct task *task, int width, unsigned largest_team) {
    struct recipe shape = shape_of(task);
    return patching_of(&shape, width, groups_held(width), largest_team);
}

static bool measures_first(const struct task *task, int width) {
    struct patching cut = patching_for(task, width, LARGEST_TEAM);
    return task->recipe.op == OP_QUANTIZE && patches_in_tile(&cut) > 1;
}

template <class Scaler> static void launch_passes(struct run *run, scale_launch launch) {
    const struct task *task = run->task;
    bool given = task->recipe.op != OP_QUANTIZE, twice = measures_first(task, Scaler::width);
    launch.cut =
        patching_for(task, Scaler::width, given || twice ? SWEEP_THREADS : (int)LARGEST_TEAM);
    if (twice)
        launch_pass<Scaler>(run, launch, PASS_MEASURE);
    launch_pass<Scaler>(run, launch, given ? PASS_GIVEN : twice ? PASS_MEASURED : PASS_WHOLE);
}

template <template <int, int> class Scaler, int type, int width>
static void launch_grouped(struct run *run, const scale_launch &launch) {
    if (group_width(run->task) == width)
        launch_passes<Scaler<type, width>>(run, launch);
    else
        launch_passes<Scaler<type, 1>>(run, launch);
}

static bool needs_reference(const struct task *task) {
    struct recipe shape = shape_of(task);
    return shape.tile_columns < std::min<uint64_t>(shape.length, 8) ||
           scale_last_step(task).encoder == ENCODE_ANY_FLOAT;
}

static void launch_each(struct run *run, scale_launch launch) {
    for_each_chunk(
        run, launch.task.input.count, REFERENCE_ELEMENT_COST, [&](uint64_t first, uint64_t count) {
            launch.first = first;
            launch.end = first + count;
            unsigned blocks = sweep_blocks(run->task, divide_up(count, SWEEP_THREADS), 16);
            run_launch(run, scale_each, blocks, SWEEP_THREADS, 0, launch);
        });
}

/* The tallies, and then each tile's largest magnitude. */
static size_t scratch_bytes(const struct task *task) {
    bool measures = task->recipe.format == FORMAT_FP8 && measures_first(task, group_width(task));
    return sizeof(struct tally_scratch) + (measures ? span_bytes(&task->aux) : 0);
}

static void launch_scale(struct run *run, struct tally_scratch *scratch, struct gate gate) {
    const struct task *task = run->task;
    if (task->checks_first)
        launch_check(run, scratch, gate);
    if (task->recipe.format != FORMAT_FP8)
        return launch_blocks(run, scratch, gate);
    struct scale_launch launch = {*task, scale_first_step(task), scale_last_step(task)};
    launch.task.recipe = shape_of(task);
    launch.scratch = scratch;
    launch.largest = (unsigned *)(scratch + 1);
    launch.gate = gate;
    if (needs_reference(task))
        launch_each(run, launch);
    else if (task->input.type == TYPE_F32)
        launch_grouped<quantizer, TYPE_F32, 4>(run, launch);
    else if (task->input.type == TYPE_F16)
        launch_grouped<quantizer, TYPE_F16, 8>(run, launch);
    else if (task->input.type == TYPE_BF16)
        launch_grouped<quantizer, TYPE_BF16, 8>(run, launch);
    else if (task->output.type == TYPE_F64)
        launch_grouped<dequantizer, TYPE_F64, 2>(run, launch);
    else if (task->output.type == TYPE_F32)
        launch_grouped<dequantizer, TYPE_F32, 4>(run, launch);
    else if (task->output.type == TYPE_F16)
        launch_grouped<dequantizer, TYPE_F16, 8>(run, launch);
    else
        launch_grouped<dequantizer, TYPE_BF16, 8>(run, launch);
}

/* Arithmetic bounds the slower kernels. Scratch must suffice at the worst alignment. */
static bool is_medium(const struct task *task) {
    enum { MOST_MEASURED_TILES = 1 << 15 };
    uint64_t values = std::max(task->input.count, task->output.count);
    if (!values || task->recipe.format != FORMAT_FP8)
        return values && values * BLOCK_ELEMENT_COST <= chunk_bytes(task);
    return (!needs_reference(task) || values * REFERENCE_ELEMENT_COST <= chunk_bytes(task)) &&
           (task->aux.count <= MOST_MEASURED_TILES || !measures_first(task, 1));
}

const struct bundler *scale_bundler() {
    static const struct bundler bundler = {
        1,
        is_medium,
        [](const struct task *) { return false; },
        scratch_bytes,
        [](const struct task *, const struct task *) { return false; },
        [](struct run *run, const struct medium_task *medium, unsigned, struct gate gate) {
            run->task = medium->task;
            launch_scale(run, (struct tally_scratch *)medium->scratch, gate);
        }};
    return &bundler;
}

void cuda_scale(struct run *run) {
    if (!run->task->input.count)
        return;
    struct scratch scratch = run_zeros(run, scratch_bytes(run->task));
    launch_scale(run, (struct tally_scratch *)scratch.address, {});
    run_conclude(run, {scratch.address, sizeof(struct tally_scratch)});
}
