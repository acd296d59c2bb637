#include "daemon/client/buffer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/base/device.h"
#include "daemon/base/loop.h"
#include "daemon/base/metrics.h"

static struct open_buffer *buffer_new(struct user *user, enum memory memory, uint64_t bytes,
                                      struct failure *failure) {
    enum limit byte_limit = memory == MEMORY_HOST ? LIMIT_PINNED : LIMIT_DEVICE;
    struct charge charge = {user, LIMIT_BUFFERS, byte_limit, 1, bytes};
    if (!charge_take(charge, false, failure))
        return NULL;
    struct open_buffer *buffer = must_have(malloc(sizeof *buffer));
    *buffer = (struct open_buffer){.bytes = bytes, .memory = memory, .charge = charge};
    return buffer;
}

/* Undoes buffer_new, and returns NULL. */
static struct open_buffer *abandon(struct open_buffer *buffer) {
    charge_return(buffer->charge);
    free(buffer);
    return NULL;
}

/* A file that shrank, or lost a huge page, would kill the daemon with SIGBUS. */
static bool check_memfd(int memfd, uint64_t bytes, struct failure *failure) {
    int seals = fcntl(memfd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat file;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(memfd, &filesystem) < 0 ||
        filesystem.f_type == HUGETLBFS_MAGIC || fstat(memfd, &file) < 0)
        return fail(failure, STATUS_INVALID,
                    "a host buffer must come as a memfd of ordinary pages, sealed with "
                    "F_SEAL_SHRINK");
    return (uint64_t)file.st_size >= bytes ||
           fail(failure, STATUS_INVALID,
                "the memfd holds %jd bytes, fewer than the host buffer's %" PRIu64,
                (intmax_t)file.st_size, bytes);
}

struct open_buffer *buffer_attach(struct user *user, int memfd, uint64_t bytes,
                                  struct failure *failure) {
    if (!check_memfd(memfd, bytes, failure))
        return NULL;
    struct open_buffer *buffer = buffer_new(user, MEMORY_HOST, bytes, failure);
    if (!buffer || !bytes)
        return buffer;
    buffer->address = pinned_map(memfd, bytes, failure);
    return buffer->address ? buffer : abandon(buffer);
}

struct open_buffer *buffer_allocate(struct user *user, uint64_t bytes, struct failure *failure) {
    struct open_buffer *buffer = buffer_new(user, MEMORY_DEVICE, bytes, failure);
    if (!buffer || !bytes)
        return buffer;
    void *address;
    device_code code = device->allocate(bytes, &address);
    if (code) {
        fail_on_device(failure, code, STAGE_ALLOCATE, "cannot allocate %" PRIu64 " bytes", bytes);
        return abandon(buffer);
    }
    buffer->address = address;
    return buffer;
}

struct open_buffer *buffer_open_named(struct user *user, const struct peer *peer, bool create,
                                      struct named_description *description,
                                      struct failure *failure) {
    /* The bytes count against the buffer's owner, not against each handle. */
    struct open_buffer *buffer = buffer_new(user, MEMORY_DEVICE, 0, failure);
    if (!buffer)
        return NULL;
    if (!(create ? named_create : named_open)(peer, description, &buffer->named, failure))
        return abandon(buffer);
    buffer->address = buffer->named.buffer->contents.memory.address;
    buffer->bytes = buffer->named.buffer->contents.bytes;
    return buffer;
}

void buffer_adopt(struct open_buffer *buffer) {
    static uint64_t serial;
    struct named_buffer *named = buffer->named.buffer;
    struct hazards *hazards = named ? named->hazards : NULL;
    if (!hazards) {
        hazards = must_have(calloc(1, sizeof *hazards));
        hazards->serial = ++serial;
    }
    if (named)
        named->hazards = hazards;
    hazards->handles++;
    buffer->hazards = hazards;
    buffer->references = 1;
}

static void release_memory(struct blocking_task *task) {
    struct open_buffer *buffer = (struct open_buffer *)task;
    if (buffer->named.buffer)
        named_close(&buffer->named);
    else if (buffer->bytes && buffer->memory == MEMORY_HOST)
        pinned_unmap(buffer->address, buffer->bytes);
    else if (buffer->bytes)
        device->release(buffer->address, buffer->bytes);
    charge_return(buffer->charge);
}

void buffer_destroy(struct open_buffer *buffer) {
    release_memory(&buffer->release);
    free(buffer);
}

static void free_buffer(struct blocking_task *task) {
    free(task);
    metrics.freed++;
}

void buffer_release(struct open_buffer *buffer) {
    if (--buffer->hazards->handles == 0) {
        free(buffer->hazards);
        if (buffer->named.buffer)
            buffer->named.buffer->hazards = NULL;
    }
    buffer->release = (struct blocking_task){.work = release_memory, .finish = free_buffer};
    blocking_task_start(POOL_RELEASES, &buffer->release);
}
