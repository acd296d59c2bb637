#include "daemon/execute/batch.h"

#include <sched.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "proto/prefetch.h"

enum {
    SMALL_BATCHES = 8,
    BATCHES = SMALL_BATCHES + 4,
    MOST_WAVES = 64,
    /* Of task_cost, so that a launch stays brief. Starting a medium job takes the loop some
     * microseconds, so each counts for a 64th of the limit at least. */
    MOST_COST = 512 << 20,
    LEAST_MEDIUM_COST = MOST_COST / 64,
    ARENA_BYTES = 2 * MOST_ARENA_BYTES,
    SCRATCH_BYTES = 4 * MOST_HELD_BYTES,
};

/* A chain of long jobs may go on to some milliseconds, since the device idles between batches. */
static const uint64_t LONG_JOB_COST = 64 << 20, MOST_CHAIN_COST = 8ULL << 30;

/* What the device reads and writes. */
struct batch_table {
    struct task tasks[MOST_TASKS];
    struct outcome outcomes[MOST_TASKS];
    _Alignas(256) char arena[ARENA_BYTES];
};

static struct batch {
    struct launch launch; /* first, so that the launch is the batch */
    struct stream *stream;
    struct batch_table *table; /* pinned */
    uint64_t cost;
    unsigned waves;
    char *arena_next;
    char *scratch; /* on the device, for outputs that are held back */
    uint64_t scratch_used;
    struct admitted_job *jobs[MOST_TASKS];
} batches[BATCHES];

static unsigned in_flight; /* a bit for each batch */

#define FOR_EACH_IN_FLIGHT(batch)                                                                  \
    for (unsigned left_ = in_flight; left_ && ((batch) = &batches[__builtin_ctz(left_)], true);    \
         left_ &= left_ - 1)

struct launch *batch_vacant(enum track track) {
    unsigned small = (1U << SMALL_BATCHES) - 1;
    unsigned vacant = ~in_flight & (track == TRACK_SMALL ? small : (1U << BATCHES) - 1 - small);
    if (!vacant)
        return NULL;
    struct batch *batch = &batches[__builtin_ctz(vacant)];
    batch->launch.failure.status = STATUS_OK;
    batch->cost = batch->scratch_used = batch->waves = 0;
    batch->arena_next = batch->table->arena;
    return &batch->launch;
}

static bool has_room(const struct batch *batch, uint64_t most_cost) {
    return batch->launch.count < MOST_TASKS && batch->cost < most_cost &&
           batch->scratch_used + MOST_HELD_BYTES + INLINE_ALIGNMENT <= SCRATCH_BYTES &&
           batch->arena_next - batch->table->arena <= ARENA_BYTES - MOST_ARENA_BYTES;
}

bool batch_is_full(const struct launch *launch) {
    return !has_room((const struct batch *)launch, MOST_COST);
}

bool batch_can_stretch(const struct launch *launch, const struct admitted_job *job) {
    return launch->jobs[0]->client == job->client && job->cost >= LONG_JOB_COST &&
           has_room((const struct batch *)launch, MOST_CHAIN_COST) && batch_can_chain(launch, job);
}

unsigned batches_held(const struct client *client) {
    unsigned held = 0;
    for (struct batch *batch = batches + SMALL_BATCHES; batch < batches + BATCHES; batch++)
        held += batch->launch.count && batch->jobs[0]->client == client;
    return held;
}

bool batch_can_take(const struct admitted_job *job) {
    if (!job->named_roles)
        return true;
    struct named_job named = job_as_named(job);
    return named_job_is_quick(&named, &job->task);
}

/* A deadline holds until a job begins, which only the device would know of a chained one. */
bool batch_can_chain(const struct launch *launch, const struct admitted_job *job) {
    if (((const struct batch *)launch)->waves == MOST_WAVES || job->deadline != NEVER)
        return false;
    if (!job->named_roles)
        return true;
    struct named_job named = job_as_named(job);
    return named_job_can_begin_early(&named, &job->task);
}

void batch_begin_wave(struct launch *launch) {
    ((struct batch *)launch)->waves++;
    launch->wave = launch->count;
}

/* The device read these lines last, and taking them back would stall each job's copy. */
static void prefetch_task(const struct batch *batch) {
    const char *task = (const char *)&batch->table->tasks[(batch->launch.count + 8) % MOST_TASKS];
    for (size_t offset = 0; offset < sizeof(struct task); offset += 64)
        prefetch_to_write(task + offset);
}

/* So that a failure leaves a named buffer unchanged. */
static void hold_output(struct batch *batch, struct task *task) {
    batch->scratch_used +=
        ((uintptr_t)task->output.address - batch->scratch_used) % INLINE_ALIGNMENT;
    task->destination = task->output.address;
    task->output.address = batch->scratch + batch->scratch_used;
    batch->scratch_used += span_bytes(&task->output);
}

static struct task *add_task(struct launch *launch, struct admitted_job *job,
                             const struct task *task) {
    struct batch *batch = (struct batch *)launch;
    struct task *added = &batch->table->tasks[launch->count];
    if (!launch->count)
        batch->scratch_used = 0;
    copy_in_parts(added, task, sizeof *task);
    added->after = job->task.after = launch->wave;
    if (job->scratch_roles)
        hold_output(batch, added);
    launch_add(launch, job);
    return added;
}

void batch_add_again(struct launch *launch, struct admitted_job *job) {
    const struct task *placed = &((struct batch *)launch)->table->tasks[job->slot];
    add_task(launch, job, job->task.journal ? placed : &job->task);
}

bool batch_add(struct launch *launch, struct admitted_job *job, struct failure *failure) {
    struct batch *batch = (struct batch *)launch;
    if (job->named_roles) {
        struct named_job named = job_as_named(job);
        if (!named_job_begin(&named, &job->task, failure))
            return false;
    }
    prefetch_task(batch);
    if (!job->task.journal)
        batch->arena_next = job_place_inline(job, batch->arena_next);
    batch->cost += job->track == TRACK_MEDIUM ? MAX(job->cost, LEAST_MEDIUM_COST) : job->cost;
    metrics.fused++;
    metrics.medium += job->track == TRACK_MEDIUM;
    metrics.chained += launch->wave != 0;
    struct task *added = add_task(launch, job, &job->task);
    if (job->task.journal) /* it may have to run again, once this arena has other jobs */
        batch->arena_next = task_place_inline(added, job->inline_roles, batch->arena_next);
    return true;
}

void batch_start(struct launch *launch) {
    struct batch *batch = (struct batch *)launch;
    struct batch_table *pinned = batch->table;
    device_code code =
        device->launch(batch->stream, pinned->tasks, pinned->outcomes, launch->count);
    launch->started = loop_now;
    in_flight |= 1U << (batch - batches);
    metrics.launches++;
    if (code)
        fail_on_device(&launch->failure, code, STAGE_LAUNCH, "cannot launch the job");
}

static bool has_ended(struct batch *batch) {
    struct failure *failure = &batch->launch.failure;
    device_code code = failure->status ? 0 : device->poll(batch->stream);
    if (code && code != DEVICE_BUSY) {
        fail_on_device(failure, code, STAGE_EXECUTE, "the job's launch failed");
        failure->effect = EFFECT_MAY_HAVE_RUN;
    }
    return code != DEVICE_BUSY;
}

struct launch *batch_ended(void) {
    struct batch *batch;
    FOR_EACH_IN_FLIGHT (batch) {
        if (has_ended(batch)) {
            in_flight &= ~(1U << (batch - batches));
            return &batch->launch;
        }
    }
    return NULL;
}

uint64_t batches_oldest(void) {
    uint64_t oldest = NEVER;
    struct batch *batch;
    FOR_EACH_IN_FLIGHT (batch) {
        oldest = MIN(oldest, batch->launch.started);
    }
    return oldest;
}

void batches_abandon(const struct failure *failure) {
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++)
        batch->launch.failure = *failure;
}

static bool run_first_job(struct batch *batch, struct failure *failure) {
    struct batch_table *pinned = batch->table;
    pinned->tasks[0] = (struct task){
        .recipe = {.kind = KIND_FILL, .round = ROUND_ZERO, .stride = 1},
        .input = {.bits = 1, .count = 1, .type = TYPE_U8, .memory = MEMORY_SCALAR},
        .output = {.address = pinned->arena, .count = 1, .type = TYPE_U8, .memory = MEMORY_HOST},
    };
    device_code code = device->launch(batch->stream, pinned->tasks, pinned->outcomes, 1);
    if (code)
        return fail_on_device(failure, code, STAGE_LAUNCH, "cannot launch a first job");
    while ((code = device->poll(batch->stream)) == DEVICE_BUSY)
        sched_yield();
    if (code)
        return fail_on_device(failure, code, STAGE_EXECUTE, "cannot run a first job");
    return pinned->arena[0] == 1 ||
           fail(failure, STATUS_DEVICE_ERROR, "the device gave a first job the wrong result");
}

bool batches_open(struct failure *failure) {
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++) {
        if (!stream_open(batch < batches + SMALL_BATCHES, &batch->stream, failure))
            return false;
        batch->table = pinned_map(-1, sizeof *batch->table, failure);
        if (!batch->table)
            return false;
        device_code code = device->allocate(SCRATCH_BYTES, (void **)&batch->scratch);
        if (code)
            return fail_on_device(failure, code, STAGE_ALLOCATE,
                                  "cannot allocate a batch's memory");
        batch->launch = (struct launch){.jobs = batch->jobs, .outcomes = batch->table->outcomes};
    }
    return run_first_job(batches, failure);
}

void batches_close(void) {
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++) {
        device->stream_close(batch->stream);
        device->release(batch->scratch, SCRATCH_BYTES);
        pinned_unmap(batch->table, sizeof *batch->table);
    }
}
