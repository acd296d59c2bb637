#include "client/lib/buffer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <utlist.h>

#include "client/lib/result.h"
#include "client/lib/sockets.h"

static const uint64_t LARGEST_BUFFER = 1ULL << 61;
static const uint64_t FREEING_TIME = 250 * MILLISECONDS;

gpujob_buffer *buffer_new(gpujob *connection, enum buffer_sort sort, struct failure *failure) {
    gpujob_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return fail_with_errno(failure, "cannot keep track of another buffer"), NULL;
    *buffer = (gpujob_buffer){.connection = connection, .sort = sort, .memfd = -1};
    buffer->extent.owner = buffer;
    DL_APPEND(connection->buffers, buffer);
    return buffer;
}

void buffer_set_space(gpujob_buffer *buffer, uint64_t space) {
    wide_address begin = (wide_address)space << 64;
    buffer->extent.range = (struct wide_range){begin, begin + buffer->bytes};
}

static void release_number(gpujob *connection, uint64_t epoch, uint64_t number) {
    if (epoch != connection->link.epoch)
        return;
    sockets_send_note(connection, NOTE_FREE, number);
    connection->freed_at = clock_read();
}

/* Frees travel with the jobs, so a request can overtake the one that was to make room for it. */
static bool may_have_overtaken_free(const gpujob *connection, const struct failure *failure) {
    bool lacked_room = failure->status == STATUS_LIMIT ||
                       (failure->status == STATUS_DEVICE_ERROR && failure->stage == STAGE_ALLOCATE);
    return lacked_room && connection->freed_at &&
           clock_read() < connection->freed_at + FREEING_TIME;
}

bool buffer_request(gpujob_buffer *buffer, struct wait *wait, struct request *request,
                    struct failure *failure) {
    gpujob *connection = buffer->connection;
    const struct request original = *request;
    while (!request_make(connection, wait, request, failure)) {
        if (!may_have_overtaken_free(connection, failure) ||
            !wait_a_moment(connection, wait, failure))
            return false;
        *request = original;
    }
    close_descriptor(&request->descriptor);
    bool is_another = buffer->named && buffer->named->identity != request->message.named.identity;
    if (is_another || buffer->epoch >= request->epoch) { /* another thread may have been quicker */
        release_number(connection, request->epoch, request->message.buffer);
    } else {
        buffer->number = (uint32_t)request->message.buffer;
        buffer->epoch = request->epoch;
    }
    return true;
}

static bool attach(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    struct request request = REQUEST(.verb = VERB_ATTACH, .bytes = buffer_mapped_bytes(buffer));
    request.descriptor = buffer->memfd;
    return buffer_request(buffer, wait, &request, failure);
}

static bool open_memfd(gpujob_buffer *buffer, struct failure *failure) {
    buffer->memfd = memfd_create("gpujob", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return (buffer->memfd >= 0 &&
            ftruncate(buffer->memfd, (off_t)buffer_mapped_bytes(buffer)) == 0 &&
            fcntl(buffer->memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) ||
           fail_with_errno(failure, "cannot make a host buffer");
}

static bool map(gpujob_buffer *buffer, struct failure *failure) {
    size_t bytes = buffer_mapped_bytes(buffer);
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->memfd, 0);
    if (data == MAP_FAILED)
        return fail_with_errno(failure, "cannot map a host buffer");
    buffer->data = data;
    buffer->extent.range = (struct wide_range){(uintptr_t)data, (uintptr_t)data + bytes};
    if (!buffer->for_staging)
        ranges_add(&buffer->connection->host_buffers, &buffer->extent);
    return true;
}

/* New pages are slow to touch. Each copying thread touches its own, where the daemon would touch
 * them all in turn. */
static void touch(gpujob_buffer *buffer) {
    connection_unlock(buffer->connection);
    madvise(buffer->data, buffer->bytes, MADV_POPULATE_WRITE);
    connection_lock(buffer->connection);
}

static bool set_up_host(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    if (!open_memfd(buffer, failure))
        return false;
    if (!buffer->for_staging) /* the daemon has the better words for a size that is too large */
        return attach(buffer, wait, failure) && map(buffer, failure);
    if (!map(buffer, failure))
        return false;
    touch(buffer);
    return attach(buffer, wait, failure);
}

static bool set_up_device(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    buffer_set_space(buffer, ++buffer->connection->last_space);
    return buffer_request(buffer, wait,
                          &REQUEST(.verb = VERB_ALLOCATE, .bytes = buffer_mapped_bytes(buffer)),
                          failure);
}

gpujob_buffer *buffer_create(gpujob *connection, struct wait *wait, enum buffer_sort sort,
                             uint64_t bytes, bool for_staging, struct failure *failure) {
    if (bytes > LARGEST_BUFFER)
        return fail(failure, STATUS_LIMIT, "no buffer can hold %" PRIu64 " bytes", bytes), NULL;
    gpujob_buffer *buffer = buffer_new(connection, sort, failure);
    if (!buffer)
        return NULL;
    buffer->bytes = bytes;
    buffer->for_staging = for_staging;
    if ((sort == BUFFER_HOST ? set_up_host : set_up_device)(buffer, wait, failure))
        return buffer;
    buffer_destroy(buffer);
    failure->effect = EFFECT_DID_NOT_RUN;
    return NULL;
}

bool buffer_restore(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    if (buffer->epoch == buffer->connection->link.epoch)
        return true;
    switch (buffer->sort) {
    case BUFFER_HOST:
        return attach(buffer, wait, failure);
    case BUFFER_NAMED:
        return named_reopen(buffer, wait, failure);
    case BUFFER_INHERITED:
        return fail(failure, STATUS_BUFFER_LOST,
                    "the buffer belongs to the process that forked this one; make another here, or "
                    "share a named buffer");
    default:
        if (buffer->for_staging)
            return fail(failure, STATUS_DISCONNECTED, "gpujobd restarted while the job was staged");
        return fail(failure, STATUS_BUFFER_LOST,
                    "the device buffer was lost when gpujobd restarted or the connection broke; "
                    "make and fill another, or use a named buffer, which survives");
    }
}

void buffer_destroy(gpujob_buffer *buffer) {
    gpujob *connection = buffer->connection;
    release_number(connection, buffer->epoch, buffer->number);
    ranges_remove(&connection->host_buffers, &buffer->extent);
    DL_DELETE(connection->buffers, buffer);
    if (buffer->data)
        munmap(buffer->data, buffer_mapped_bytes(buffer));
    close_descriptor(&buffer->memfd);
    free(buffer->named);
    free(buffer);
}

static gpujob_status create_for_caller(gpujob *connection, enum buffer_sort sort, uint64_t bytes,
                                       gpujob_buffer **buffer) {
    LOCK(connection);
    struct failure failure;
    struct wait wait = usual_wait(connection);
    *buffer = buffer_create(connection, &wait, sort, bytes, false, &failure);
    return *buffer ? GPUJOB_OK : report_failure(&failure);
}

gpujob_status gpujob_host_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer) {
    return create_for_caller(connection, BUFFER_HOST, bytes, buffer);
}

gpujob_status gpujob_device_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer) {
    return create_for_caller(connection, BUFFER_DEVICE, bytes, buffer);
}

void gpujob_buffer_free(gpujob_buffer *buffer) {
    if (!buffer)
        return;
    gpujob *connection = connection_lock(buffer->connection);
    buffer_destroy(buffer);
    bool was_last = connection->closed && !connection->buffers;
    connection_unlock(connection);
    if (was_last)
        connection_destroy(connection);
}

void *gpujob_buffer_data(const gpujob_buffer *buffer) { return buffer->data; }
uint64_t gpujob_buffer_bytes(const gpujob_buffer *buffer) { return buffer->bytes; }
const gpujob_named *gpujob_buffer_named(const gpujob_buffer *buffer) { return buffer->named; }
