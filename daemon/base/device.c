#include "daemon/base/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "proto/system.h"

const struct backend *device;
bool always_device;

static struct failure loss;

bool fail_on_device(struct failure *failure, device_code code, enum stage stage, const char *format,
                    ...) {
    char action[sizeof failure->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    return failure_of_device(failure, device, code, stage, action);
}

bool stream_open(bool urgent, struct stream **stream, struct failure *failure) {
    device_code code = device->stream_open(urgent, stream);
    return !code || fail_on_device(failure, code, STAGE_ALLOCATE, "cannot open a stream");
}

bool task_run(const struct backend *backend, struct stream *stream, const struct task *task,
              struct watcher *watcher, struct tallies *tallies, struct failure *failure) {
    struct outcome outcome;
    backend->run(stream, task, watcher ? watcher : &(struct watcher){watcher_always}, &outcome);
    *tallies = outcome.tallies;
    if (outcome.status != STATUS_OK)
        failure_of_task(failure, backend, task, &outcome);
    return outcome.status == STATUS_OK;
}

bool device_copy(struct stream *stream, struct span to, struct span from, struct watcher *watcher,
                 struct failure *failure) {
    struct task copy = {.recipe = {.kind = KIND_CONVERT, .round = ROUND_ZERO, .stride = 1},
                        .input = {{from.address}, span_bytes(&from), TYPE_U8, from.memory},
                        .output = {{to.address}, span_bytes(&to), TYPE_U8, to.memory}};
    return task_run(device, stream, &copy, watcher, &(struct tallies){0}, failure);
}

void device_examine(const struct failure *failure) {
    if (failure->status == STATUS_DEVICE_ERROR && !loss.status && device->lost())
        loss = *failure;
}

const struct failure *device_loss(void) { return loss.status ? &loss : NULL; }

void *pinned_map(int descriptor, uint64_t bytes, struct failure *failure) {
    int sharing = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *address =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_POPULATE, descriptor, 0);
    if (address == MAP_FAILED) {
        fail_with_errno(failure, "gpujobd cannot map host memory");
        failure->stage = STAGE_ALLOCATE;
        return NULL;
    }
    device_code code = device->pin(address, bytes);
    if (code) {
        munmap(address, bytes);
        fail_on_device(failure, code, STAGE_ALLOCATE, "cannot pin host memory");
        return NULL;
    }
    return address;
}

void pinned_unmap(void *address, uint64_t bytes) {
    device->unpin(address);
    munmap(address, bytes);
}
