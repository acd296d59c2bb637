#include "daemon/execute/batch.h"

#include <sched.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"

enum {
    BATCHES = 4,
    MOST_TASKS = 2048,
    MOST_BYTES = 16 << 20, /* of operands, so that one launch stays brief */
    ARENA_BYTES = 2 * MOST_ARENA_BYTES,
};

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
    uint64_t bytes;
    char *arena_next;
    struct admitted_job *jobs[MOST_TASKS];
} batches[BATCHES];

struct launch *batch_vacant(void) {
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++)
        if (!batch->launch.count) {
            batch->launch.failure.status = STATUS_OK;
            batch->bytes = 0;
            batch->arena_next = batch->table->arena;
            return &batch->launch;
        }
    return NULL;
}

bool batch_is_full(const struct launch *launch) {
    const struct batch *batch = (const struct batch *)launch;
    return launch->count == MOST_TASKS || batch->bytes >= MOST_BYTES ||
           batch->arena_next - batch->table->arena > ARENA_BYTES - MOST_ARENA_BYTES;
}

bool batch_can_take(const struct admitted_job *job) {
    if (!job->named_roles)
        return true;
    struct named_job named = job_as_named(job);
    return named_job_has_room(&named, &job->task);
}

/* Unless it is told that the processor has prefetchw, gcc fetches the line only for reading. */
#ifdef __x86_64__
#define PREFETCH_TO_WRITE(address) __asm__("prefetchw %0" : : "m"(*(address)))
#else
#define PREFETCH_TO_WRITE(address) __builtin_prefetch(address, 1)
#endif

/* The device read these lines last, and taking them back would stall each job's copy. */
static void prefetch_task(const struct batch *batch) {
    const char *task = (const char *)&batch->table->tasks[(batch->launch.count + 8) % MOST_TASKS];
    for (size_t offset = 0; offset < sizeof(struct task); offset += 64)
        PREFETCH_TO_WRITE(task + offset);
}

bool batch_add(struct launch *launch, struct admitted_job *job, struct failure *failure) {
    struct batch *batch = (struct batch *)launch;
    if (job->named_roles) {
        struct named_job named = job_as_named(job);
        if (!named_job_begin(&named, &job->task, failure))
            return false;
    }
    prefetch_task(batch);
    batch->arena_next = job_place_inline(job, batch->arena_next);
    batch->bytes += span_bytes(&job->task.input) + span_bytes(&job->task.index);
    if (job->task.recipe.kind != KIND_ATOMIC)
        batch->bytes += span_bytes(&job->task.output);
    batch->table->tasks[launch->count] = job->task;
    launch_add(launch, job);
    return true;
}

void batch_start(struct launch *launch) {
    struct batch *batch = (struct batch *)launch;
    struct batch_table *pinned = batch->table;
    device_code code =
        device->launch(batch->stream, pinned->tasks, pinned->outcomes, launch->count);
    launch->started = loop_now;
    metrics.launches++;
    metrics.fused += launch->count;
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
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++)
        if (batch->launch.count && has_ended(batch))
            return &batch->launch;
    return NULL;
}

uint64_t batches_oldest(void) {
    uint64_t oldest = NEVER;
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++)
        if (batch->launch.count)
            oldest = MIN(oldest, batch->launch.started);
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
        if (!stream_open(true, &batch->stream, failure))
            return false;
        batch->table = pinned_map(-1, sizeof *batch->table, failure);
        if (!batch->table)
            return false;
        batch->launch = (struct launch){.jobs = batch->jobs, .outcomes = batch->table->outcomes};
    }
    return run_first_job(batches, failure);
}

void batches_close(void) {
    for (struct batch *batch = batches; batch < batches + BATCHES; batch++) {
        device->stream_close(batch->stream);
        pinned_unmap(batch->table, sizeof *batch->table);
    }
}
