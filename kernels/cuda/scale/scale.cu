/* A large scale task. Where a team can hold a whole tile, quantizing reads memory once; a larger
 * tile is measured in one pass and divided in another. */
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
    struct tally_slot *slots;
};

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
    const struct recipe *recipe = &launch.task.recipe;
    const float *scales = (const float *)launch.task.aux.address;
    struct tally tally = {};
    for (uint64_t i = launch.first + blockIdx.x * SWEEP_THREADS + threadIdx.x; i < launch.end;
         i += gridDim.x * SWEEP_THREADS) {
        float scale = scales[scale_tile_at(recipe, i / recipe->length, i % recipe->length)];
        tally_add(&tally, scale_by_reference(&launch.task, scale, i, 1));
    }
    tally_flush(tally, launch.slots);
}

template <class Scaler> constexpr int held_by = Scaler::lanes > 1 ? 8 : 16;

/* All of the block's threads call it. */
template <class Scaler>
static __device__ __forceinline__ float
scale_of(const scale_launch &launch, const struct patch &patch, unsigned member,
         const typename Scaler::input (&inputs)[held_by<Scaler>]) {
    float *scales = (float *)launch.task.aux.address;
    if constexpr (Scaler::measures) {
        if (launch.pass != PASS_GIVEN) {
            uint32_t largest = 0;
            if (launch.pass == PASS_MEASURED) {
                largest = launch.largest[patch.tile];
            } else {
#pragma unroll
                for (auto input : inputs)
                    largest = Scaler::largest(input, largest);
                largest = Scaler::as_magnitude(launch.to_f32, team_max(launch.cut.team, largest));
            }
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
            left_over |= 1 << k;
    }
    for (; left_over; left_over &= left_over - 1) {
        uint64_t group = share.first + (__ffs(left_over) - 1) * share.step;
        tally_add(tally, scale_by_reference(task, scale, group * Scaler::lanes, Scaler::lanes));
    }
}

template <class Scaler>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    scale_patches(const __grid_constant__ struct scale_launch launch) {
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
    tally_flush(tally, launch.slots);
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

template <class Scaler> static void launch_passes(struct run *run, scale_launch launch) {
    const struct recipe *recipe = &launch.task.recipe;
    launch.cut = patching_of(recipe, Scaler::lanes, held_by<Scaler>, LARGEST_TEAM);
    if (recipe->op == OP_QUANTIZE && patches_in_tile(&launch.cut) == 1)
        return launch_pass<Scaler>(run, launch, PASS_WHOLE);
    launch.cut = patching_of(recipe, Scaler::lanes, held_by<Scaler>, SWEEP_THREADS);
    if (recipe->op != OP_QUANTIZE)
        return launch_pass<Scaler>(run, launch, PASS_GIVEN);
    launch.largest = (unsigned *)run_scratch(run, span_bytes(&launch.task.aux));
    run_memset(run, launch.largest, 0, span_bytes(&launch.task.aux));
    launch_pass<Scaler>(run, launch, PASS_MEASURE);
    launch_pass<Scaler>(run, launch, PASS_MEASURED);
}

/* Groups fill a pack on their wider side if every tile's rows allow it, and are single if not. */
template <template <int, int> class Scaler, int type, int lanes>
static void launch_grouped(struct run *run, const scale_launch &launch) {
    using grouped = Scaler<type, lanes>;
    const struct task *task = &launch.task;
    uint64_t length = task->recipe.length;
    if (length % lanes || std::min(task->recipe.tile_columns, length) % lanes ||
        (uintptr_t)task->input.address % sizeof(typename grouped::input) ||
        (uintptr_t)task->output.address % sizeof(typename grouped::output))
        launch_passes<Scaler<type, 1>>(run, launch);
    else
        launch_passes<grouped>(run, launch);
}

static void launch_each(struct run *run, scale_launch launch) {
    enum { COST_IN_BYTES = 32 };
    for_each_chunk(
        run, launch.task.input.count, COST_IN_BYTES, [&](uint64_t first, uint64_t count) {
            launch.first = first;
            launch.end = first + count;
            unsigned blocks = sweep_blocks(run->task, divide_up(count, SWEEP_THREADS), 16);
            run_launch(run, scale_each, blocks, SWEEP_THREADS, 0, launch);
        });
}

static void launch_scale(struct run *run, const scale_launch &launch) {
    const struct task *task = &launch.task;
    const struct recipe *recipe = &task->recipe;
    bool narrow_tiles = recipe->tile_columns < std::min<uint64_t>(recipe->length, 8);
    if (narrow_tiles || launch.from_f32.encoder == ENCODE_ANY_FLOAT)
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

static void report_offender(struct run *run) {
    const struct task *task = run->task;
    const struct recipe *recipe = &task->recipe;
    uint64_t index = run->outcome->offenders.first_index - recipe->base;
    uint64_t tile = scale_tile_at(recipe, index / recipe->length, index % recipe->length);
    float value = element_as_f32(task->input.type, fetch_element(run, &task->input, index));
    float scale = f32_from_bits((uint32_t)fetch_element(run, &task->aux, tile));
    if (run_ok(run))
        scale_fail(task, scale_element(task, value, scale, index), run->outcome);
}

void cuda_scale(struct run *run) {
    const struct task *task = run->task;
    if (!task->input.count)
        return;
    if (task->recipe.format != FORMAT_FP8)
        return cuda_scale_blocks(run);
    struct scale_launch launch = {*task, scale_first_step(task), scale_last_step(task)};
    if (task->aux.count == 1) { /* one tile is one long row */
        launch.task.recipe.outer = launch.task.recipe.tile_rows = 1;
        launch.task.recipe.length = launch.task.recipe.tile_columns = task->input.count;
    }
    launch.slots = tally_open(run);
    launch_scale(run, launch);
    if (tally_close(run, launch.slots))
        report_offender(run);
}
