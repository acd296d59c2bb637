/* Starts small and medium tasks from the daemon's loop, and never waits for the device.
 *
 * Tasks go in steps: the bundles of one wave's medium tasks, and then the fused kernel, for those
 * tasks and for the small ones up to the next step. Waves whose bundles leave nothing to be done
 * share a step. For a few brief tasks that follow hard on the last ones, the standing kernel takes
 * the fused kernel's place. */
#include <algorithm>
#include <string.h>

#include "kernels/cuda/fused_launch.cuh"
#include "kernels/cuda/standing.cuh"
#include "kernels/cuda/stream.cuh"

extern "C" {
#include "proto/system.h"
}

static const uint64_t QUERY_PERIOD = 200 * MICROSECONDS;
static const uint64_t MOST_MEDIUM_COST = 3ULL << 30;

/* Longer bundles fill the GPU, and would miss the room that the standing kernel takes. */
static const uint64_t MOST_STANDING_COST = 16 << 20;

/* A bundle that waits for room on the GPU makes the standing kernel end, which delays the small
 * tasks of others. After that, medium tasks do without it for a spell. */
static const uint64_t CROWDED_SPELL = 100 * MILLISECONDS;

enum { POLLS_BETWEEN_CLOCKS = 16 };
enum { MOST_MEDIUM_TASKS = 64 }; /* in a step */
enum { PROMPT_LAUNCHES = 2 };    /* in a row, before the kernel stands */

static_assert(MOST_TASKS * sizeof(struct task) <= STREAM_SCRATCH_BYTES, "tasks fit the scratch");

static struct conversion *plans; /* on the device */
static uint64_t last_end, crowded_until;
static unsigned prompt_launches;

static const struct bundler *bundler_of(const struct task *task) {
    int kind = task->recipe.kind;
    return kind == KIND_CONVERT  ? convert_bundler()
           : kind == KIND_FILL   ? fill_bundler()
           : kind == KIND_REDUCE ? reduce_bundler()
           : kind == KIND_SCALE  ? scale_bundler()
                                 : atomic_bundler();
}

static enum task_size size_of(const struct task *task) {
    if (fused_takes(task))
        return TASK_SMALL;
    const struct bundler *bundler = bundler_of(task);
    bool medium = task_cost(task) <= MOST_MEDIUM_COST && bundler->takes(task) &&
                  bundler->scratch_bytes(task) <= STREAM_SCRATCH_BYTES;
    return medium ? TASK_MEDIUM : TASK_LARGE;
}

struct step {
    uint32_t begin, end;
    uint32_t settled; /* so many tasks have done their work before the fused kernel starts */
    unsigned medium_count;
    struct medium_task medium[MOST_MEDIUM_TASKS];
};

/* Finds the step that follows, and gives its medium tasks their scratch. */
static void plan_step(struct step *step, struct stream *stream, const struct task *tasks,
                      uint32_t count) {
    size_t used = 0;
    step->medium_count = 0;
    for (step->begin = step->settled = step->end; step->end < count; step->end++) {
        const struct task *task = &tasks[step->end];
        if (task->size == TASK_SMALL)
            continue;
        size_t bytes = divide_up(bundler_of(task)->scratch_bytes(task), 256) * 256;
        if (task->after > step->settled || step->medium_count == MOST_MEDIUM_TASKS ||
            used + bytes > STREAM_SCRATCH_BYTES)
            return;
        stream->page->scratches[step->end] = {stream->zeros + used, bytes};
        step->medium[step->medium_count++] = {task, stream->zeros + used};
        used += bytes;
        if (tasks[count - 1].after && step->settled == step->end)
            step->settled += bundler_of(task)->settles(task);
    }
}

static void launch_bundles(struct run *run, struct step *step, struct gate gate) {
    struct medium_task *end = step->medium + step->medium_count;
    for (struct medium_task *first = step->medium, *last; first < end; first = last) {
        const struct bundler *bundler = bundler_of(first->task);
        last = first + 1;
        for (struct medium_task *other = last;
             other < end && other->task->after == first->task->after; other++)
            if (last < first + bundler->capacity && bundler_of(other->task) == bundler &&
                bundler->alike(first->task, other->task))
                std::swap(*last++, *other);
        gate.after = first->task->after;
        bundler->launch(run, first, (unsigned)(last - first), gate);
    }
}

/* A plain chain is quickest in one block, which then has its code in the cache. */
static unsigned fused_blocks(const struct step *step, const struct task *tasks) {
    uint32_t next = step->begin + 1;
    while (!step->medium_count && next < step->end && tasks[next].after == next)
        next++;
    return next == step->end ? 1 : step->end - step->begin;
}

static void launch_in_steps(struct run *run, uint32_t count) {
    struct stream *stream = run->stream;
    const struct task *tasks = stream->tasks;
    struct fused_launch launch = {tasks, (struct task *)stream->scratch, NULL, stream->outcomes,
                                  plans};
    launch.progress = stream->progress;
    launch.first_serial = stream->first_serial;
    use_device();
    memset(stream->outcomes, 0, count * sizeof *stream->outcomes);
    struct step step;
    for (step.end = 0; step.end < count && run_ok(run);) {
        plan_step(&step, stream, tasks, count);
        launch_bundles(run, &step, {&stream->progress->failed, launch.first_serial});
        launch.begin = step.begin;
        launch.end = step.end;
        launch.settled = step.settled;
        launch.first_task = tasks[step.begin];
        launch.scratches = step.medium_count ? stream->page->scratches : NULL;
        launch.first_scratch = stream->page->scratches[step.begin];
        launch.ended = step.end == count ? &stream->page->ended : NULL;
        fused_start(run, &launch, fused_blocks(&step, tasks));
    }
}

/* Returns false, having started nothing, if the tasks need more than one step. */
static bool launch_standing(struct run *run, uint32_t count) {
    struct stream *stream = run->stream;
    struct step step;
    step.end = 0;
    plan_step(&step, stream, stream->tasks, count);
    if (step.end < count)
        return false;
    if (step.medium_count) {
        use_device();
        launch_bundles(run, &step, {NULL, 0, 0, &stream->progress->blocks_ended});
        stream->counted_blocks += stream->blocks;
    }
    if (run_ok(run))
        run_check(run, STAGE_LAUNCH, (cudaError_t)standing_post(stream, count));
    return true;
}

static bool can_stand(const struct task *tasks, uint32_t count) {
    if (!standing_can_take(count) || tasks[count - 1].after)
        return false;
    uint64_t cost = 0;
    for (uint32_t i = 0; i < count; i++)
        cost += tasks[i].size == TASK_SMALL ? 0 : task_cost(&tasks[i]);
    return !cost || (cost <= MOST_STANDING_COST && clock_read() >= crowded_until);
}

static bool decide_to_stand(const struct task *tasks, uint32_t count) {
    bool fits = can_stand(tasks, count);
    if (fits && standing_is_up())
        return true;
    bool prompt = fits && clock_read() - last_end < STANDING_IDLE;
    prompt_launches = prompt ? prompt_launches + 1 : 0;
    return prompt_launches >= PROMPT_LAUNCHES;
}

static device_code launch_tasks(struct stream *stream, const struct task *tasks,
                                struct outcome *outcomes, uint32_t count) {
    stream->tasks = tasks;
    stream->outcomes = outcomes;
    stream->first_serial = stream->serial + 1;
    stream->serial += count;
    stream->last_query = 0;
    stream->boxes = 0;
    stream->blocks = 0;
    struct outcome error = {};
    struct run run = {NULL, &error, NULL, stream, stream->queue, NULL, true};
    if (!decide_to_stand(tasks, count) || !launch_standing(&run, count))
        launch_in_steps(&run, count);
    if (!stream->blocks)
        return error.device_code;
    stream->late_error = error.device_code;
    if (stream->late_error) /* a step was left unconcluded */
        handled(cudaMemsetAsync(stream->zeros, 0, STREAM_SCRATCH_BYTES, run.queue));
    return 0;
}

static device_code poll_launch(struct stream *stream) {
    bool ended = stream->boxes ? standing_collect(stream->boxes, stream->tasks, stream->outcomes)
                               : __atomic_load_n(&stream->page->ended, __ATOMIC_ACQUIRE) ==
                                     stream->first_serial;
    if (!ended && ++stream->polls % POLLS_BETWEEN_CLOCKS)
        return DEVICE_BUSY;
    uint64_t now = clock_read();
    if (ended) {
        last_end = now;
        return 0;
    }
    stream->last_query = stream->last_query ? stream->last_query : now;
    if (now - stream->last_query < QUERY_PERIOD) /* only a fault needs a query */
        return DEVICE_BUSY;
    stream->last_query = now;
    if (stream->boxes) {
        if (stream->blocks)
            crowded_until = now + CROWDED_SPELL;
        device_code code = standing_error();
        return code ? code : DEVICE_BUSY;
    }
    cudaError_t error = cudaStreamQuery(stream->queue);
    return error == cudaErrorNotReady ? DEVICE_BUSY : error ? handled(error) : stream->late_error;
}

device_code launch_open(struct backend *backend) {
    backend->size_of = size_of;
    backend->launch = launch_tasks;
    backend->poll = poll_launch;
    backend->standing_tasks = standing_tasks;
    RETURN_ON_ERROR(fused_load());
    RETURN_ON_ERROR(plans_upload(&plans));
    return standing_open(plans);
}
