/* The test build's backend, linked with --wrap=backend_open: a real one that delays, reorders and
 * fails work as faults.py describes. On CUDA the errors are real; on the CPU they are errno values.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "kernels/backend.h"

enum fault { NO_FAULT, REJECTED_LAUNCH, STICKY_BEFORE, STICKY_MIDWAY, STICKY_AFTER, HANG };
enum { MAGIC = 0xfa17, CUDA_REJECTS = 1, CUDA_TRAPS = 2 };
enum { HELD_BYTES = 0xfa171, RELEASING_BYTES = 0xfa172 };

const struct backend *__real_backend_open(const char *name, int device, struct failure *failure);
const struct backend *__wrap_backend_open(const char *name, int device, struct failure *failure);
uint64_t __real_cpu_cost(const struct task *task);
uint64_t __wrap_cpu_cost(const struct task *task);
void cuda_fault_arm(int fault) __attribute__((weak));

static const struct backend *real;
static struct backend faulty;
static bool on_cuda;
static uint64_t longest_delay_us;
static atomic_bool cpu_is_lost;

/* Takes the place of a real stream, and holds a launch back until it is due. */
struct held_stream {
    struct stream *real;
    const struct task *tasks;
    struct outcome *outcomes;
    uint32_t held;
    uint64_t due;
    device_code result; /* DEVICE_BUSY where the real backend has the launch */
};

static uint32_t order_in(const struct task *task) {
    return task->recipe.seed >> 32 == MAGIC ? (uint32_t)task->recipe.seed : 0;
}

static enum fault fault_of(const struct task *task) { return order_in(task) & 0xff; }

static uint64_t due_time(const struct task *task) {
    return fault_of(task) == HANG ? NEVER : clock_read() + (order_in(task) >> 8) * MILLISECONDS;
}

static uint64_t random_delay(void) {
    return longest_delay_us ? (uint64_t)random() % longest_delay_us * MICROSECONDS : 0;
}

static void run_plainly(struct stream *stream, const struct task *task, struct outcome *outcome) {
    real->run(stream, task, &(struct watcher){watcher_always}, outcome);
}

static void copy(struct stream *stream, struct span to, struct span from) {
    struct task task = {.recipe = {.kind = KIND_CONVERT, .round = ROUND_ZERO, .stride = 1},
                        .input = from,
                        .output = to};
    run_plainly(stream, &task, &(struct outcome){0});
}

static void run_midway(struct stream *stream, const struct task *task, struct outcome *outcome) {
    struct span half = task->output;
    half.count = half.count / 2 * type_size(half.type);
    half.type = TYPE_U8;
    struct span saved = {.count = half.count, .type = TYPE_U8, .memory = MEMORY_DEVICE};
    if (real->allocate(saved.count + 1, &saved.address))
        return;
    copy(stream, saved, half);
    run_plainly(stream, task, outcome);
    copy(stream, half, saved);
    real->release(saved.address, saved.count + 1);
}

static void fail_on_cpu(struct outcome *outcome, enum stage stage, device_code code) {
    *outcome = (struct outcome){.status = STATUS_DEVICE_ERROR, .stage = stage, .device_code = code};
}

/* The trap takes the place of a fill, which never runs. */
static void lose_device(struct stream *stream, struct outcome *outcome) {
    struct task fill = {
        .recipe = {.kind = KIND_FILL, .round = ROUND_ZERO, .stride = 2},
        .input = {.count = 1, .type = TYPE_U8, .memory = MEMORY_SCALAR},
        .output = {.count = 1 << 20, .type = TYPE_U8, .memory = MEMORY_DEVICE},
    };
    cpu_is_lost = !on_cuda;
    if (on_cuda) {
        cuda_fault_arm(CUDA_TRAPS);
        run_plainly(stream, &fill, outcome);
    }
}

static void run_now(struct stream *stream, const struct task *task, struct watcher *watcher,
                    struct outcome *outcome) {
    enum fault fault = fault_of(task);
    if (fault == REJECTED_LAUNCH && !on_cuda) {
        fail_on_cpu(outcome, STAGE_LAUNCH, EINVAL);
        return;
    }
    if (fault == REJECTED_LAUNCH)
        cuda_fault_arm(CUDA_REJECTS);
    if (fault == STICKY_MIDWAY && !cpu_is_lost)
        run_midway(stream, task, outcome);
    else if (fault != STICKY_BEFORE && !cpu_is_lost)
        real->run(stream, task, watcher, outcome);
    if (fault >= STICKY_BEFORE)
        lose_device(stream, outcome);
    if (cpu_is_lost)
        fail_on_cpu(outcome, STAGE_EXECUTE, EIO);
}

static void run(struct stream *stream, const struct task *task, struct watcher *watcher,
                struct outcome *outcome) {
    bool hangs = fault_of(task) == HANG;
    for (uint64_t due = hangs ? NEVER : due_time(task) + random_delay(); clock_read() < due;) {
        if (!hangs && !watcher->proceed(watcher)) {
            *outcome = (struct outcome){.status = STATUS_CANCELLED, .stage = STAGE_EXECUTE};
            return;
        }
        usleep(100);
    }
    run_now(((struct held_stream *)stream)->real, task, watcher, outcome);
}

static device_code launch(struct stream *opaque, const struct task *tasks, struct outcome *outcomes,
                          uint32_t count) {
    struct held_stream *stream = (struct held_stream *)opaque;
    *stream = (struct held_stream){stream->real, tasks, outcomes, .result = DEVICE_BUSY};
    bool rejected = false, held = longest_delay_us;
    stream->due = clock_read() + random_delay();
    for (const struct task *task = tasks; task < tasks + count; task++) {
        uint64_t due = order_in(task) ? due_time(task) : 0;
        stream->due = due > stream->due ? due : stream->due;
        rejected |= fault_of(task) == REJECTED_LAUNCH;
        held |= order_in(task) != 0;
    }
    if (cpu_is_lost || (rejected && !on_cuda))
        return cpu_is_lost ? EIO : EINVAL;
    if (rejected) {
        usleep(1000); /* until no kernel stands that could take the tasks */
        cuda_fault_arm(CUDA_REJECTS);
    }
    stream->held = held && !rejected ? count : 0;
    return stream->held ? 0 : real->launch(stream->real, tasks, outcomes, count);
}

static void deliver(struct stream *stream, const struct task *task) {
    struct span from = {{task->output.address}, span_bytes(&task->output), TYPE_U8, MEMORY_DEVICE};
    copy(stream, (struct span){{task->destination}, from.count, TYPE_U8, MEMORY_DEVICE}, from);
}

static device_code poll_stream(struct stream *opaque) {
    struct held_stream *stream = (struct held_stream *)opaque;
    if (stream->held && clock_read() < stream->due && !faulty.lost())
        return DEVICE_BUSY;
    bool failed = false;
    for (uint32_t first = 0, end = 0; first < stream->held && !failed; first = end) {
        while (end < stream->held && stream->tasks[end].after == first)
            end++;
        for (uint32_t i = end; i-- > first;) { /* a wave's tasks have no order */
            struct outcome *outcome = &stream->outcomes[i];
            run_now(stream->real, &stream->tasks[i], &(struct watcher){watcher_always}, outcome);
            stream->result = stream->result > 0 ? stream->result : outcome->device_code;
            failed |= outcome->status != STATUS_OK;
            if (stream->tasks[i].destination && !outcome->status)
                deliver(stream->real, &stream->tasks[i]);
        }
    }
    stream->held = 0;
    return stream->result == DEVICE_BUSY ? real->poll(stream->real) : stream->result;
}

/* Only on a lane can a delay be cancelled. */
static enum task_size size_of(const struct task *task) {
    enum task_size size = real->size_of(task);
    return size == TASK_MEDIUM && order_in(task) >> 8 ? TASK_LARGE : size;
}

static device_code stream_open(bool urgent, struct stream **opened) {
    struct held_stream *stream = must_have(calloc(1, sizeof *stream));
    device_code code = real->stream_open(urgent, &stream->real);
    if (code)
        free(stream);
    else
        *opened = (struct stream *)stream;
    return code;
}

static void stream_close(struct stream *stream) {
    real->stream_close(((struct held_stream *)stream)->real);
    free(stream);
}

static void replay(struct stream *stream, const struct task *task, struct outcome *outcome) {
    real->replay(((struct held_stream *)stream)->real, task, outcome);
}

static device_code allocate(uint64_t bytes, void **address) {
    static atomic_bool released;
    if (bytes == RELEASING_BYTES)
        released = true;
    while (bytes == HELD_BYTES && !released)
        usleep(1000);
    return real->allocate(bytes, address);
}

/* A job that is to be delayed or to fail must reach the device, so the host seems slow for it. */
uint64_t __wrap_cpu_cost(const struct task *task) {
    return order_in(task) || (longest_delay_us && random() % 2) ? SECONDS : __real_cpu_cost(task);
}

static bool lost(void) { return cpu_is_lost || real->lost(); }

const struct backend *__wrap_backend_open(const char *name, int device, struct failure *failure) {
    real = __real_backend_open(name, device, failure);
    if (!real)
        return NULL;
    const char *delay = getenv("GPUJOB_TEST_DELAY_US");
    longest_delay_us = delay ? strtoull(delay, NULL, 10) : 0;
    on_cuda = strcmp(real->name, "cuda") == 0;
    faulty = *real;
    faulty.stream_open = stream_open;
    faulty.stream_close = stream_close;
    faulty.size_of = size_of;
    faulty.launch = launch;
    faulty.poll = poll_stream;
    faulty.run = run;
    faulty.replay = replay;
    faulty.allocate = allocate;
    faulty.lost = lost;
    return &faulty;
}
