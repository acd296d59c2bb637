#include "client/lib/buffer/buffer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <utlist.h>

#include "client/lib/connection/outgoing.h"

static const uint64_t LARGEST_BUFFER = 1ULL << 61;
static const uint64_t FREEING_TIME = 250 * MILLISECONDS;

static gpujob_buffer *buffer_new(struct buffers *buffers, enum buffer_sort sort,
                                 struct failure *failure) {
    gpujob_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return fail_with_errno(failure, "cannot keep track of another buffer"), NULL;
    *buffer = (gpujob_buffer){.owner = buffers, .sort = sort, .memfd = -1};
    buffer->extent.owner = buffer;
    DL_APPEND(buffers->all, buffer);
    return buffer;
}

static void release_number(struct buffers *buffers, uint64_t epoch, uint64_t number) {
    if (epoch != buffers->link->epoch)
        return;
    outgoing_add_note(buffers->link, NOTE_FREE, number);
    link_flush(buffers->link);
    buffers->freed_at = clock_read();
}

/* Frees travel with the jobs, so a request can overtake the one that was to make room for it. */
static bool may_have_overtaken_free(const struct buffers *buffers, const struct failure *failure) {
    bool lacked_room = failure->status == STATUS_LIMIT ||
                       (failure->status == STATUS_DEVICE_ERROR && failure->stage == STAGE_ALLOCATE);
    return lacked_room && buffers->freed_at && clock_read() < buffers->freed_at + FREEING_TIME;
}

static bool buffer_request(gpujob_buffer *buffer, struct wait *wait, struct link_request *request,
                           struct failure *failure) {
    struct buffers *buffers = buffer->owner;
    const struct link_request original = *request;
    while (!request_make(buffers->link, wait, request, failure)) {
        if (!may_have_overtaken_free(buffers, failure) ||
            !wait_a_moment(buffers->link, wait, failure))
            return false;
        *request = original;
    }
    close_descriptor(&request->descriptor);
    bool is_another = buffer->named && buffer->named->identity != request->message.named.identity;
    if (is_another || buffer->epoch >= request->epoch) { /* another thread may have been quicker */
        release_number(buffers, request->epoch, request->message.buffer);
    } else {
        buffer->number = (uint32_t)request->message.buffer;
        buffer->epoch = request->epoch;
    }
    return true;
}

static bool attach(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    struct link_request request =
        REQUEST(.verb = VERB_ATTACH, .bytes = buffer_mapped_bytes(buffer));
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
    if (!buffer->for_chunks)
        ranges_add(&buffer->owner->by_address, &buffer->extent);
    return true;
}

static void touch_share(void *data, uint64_t share) {
    madvise((char *)data + share * COPY_SHARE, COPY_SHARE, MADV_POPULATE_WRITE);
}

/* New pages are slow to touch. The copiers share them out, where the daemon would touch them all in
 * turn. */
static void touch(gpujob_buffer *buffer) {
    link_unlock(buffer->owner->link);
    copiers_run(&buffer->owner->copiers, buffer->bytes, buffer->bytes / COPY_SHARE, touch_share,
                buffer->data);
    link_lock(buffer->owner->link);
}

static bool set_up_host(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    if (!open_memfd(buffer, failure))
        return false;
    if (!buffer->for_chunks) /* the daemon has the better words for a size that is too large */
        return attach(buffer, wait, failure) && map(buffer, failure);
    if (!map(buffer, failure))
        return false;
    touch(buffer);
    return attach(buffer, wait, failure);
}

static bool set_up_device(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    buffer->extent.range = range_in_space(++buffer->owner->last_space, 0, buffer->bytes);
    return buffer_request(buffer, wait,
                          &REQUEST(.verb = VERB_ALLOCATE, .bytes = buffer_mapped_bytes(buffer)),
                          failure);
}

gpujob_buffer *buffer_create(struct buffers *buffers, struct wait *wait, enum buffer_sort sort,
                             uint64_t bytes, bool for_chunks, struct failure *failure) {
    if (bytes > LARGEST_BUFFER)
        return fail(failure, STATUS_LIMIT, "no buffer can hold %" PRIu64 " bytes", bytes), NULL;
    gpujob_buffer *buffer = buffer_new(buffers, sort, failure);
    if (!buffer)
        return NULL;
    buffer->bytes = bytes;
    buffer->for_chunks = for_chunks;
    if ((sort == BUFFER_HOST ? set_up_host : set_up_device)(buffer, wait, failure))
        return buffer;
    buffer_destroy(buffer);
    failure->effect = EFFECT_DID_NOT_RUN;
    return NULL;
}

static bool describe(gpujob_buffer *buffer, const struct control *response,
                     struct failure *failure) {
    const struct named_description *description = &response->named;
    gpujob_named *named = buffer->named = malloc(sizeof *named);
    if (!named)
        return fail_with_errno(failure, "cannot keep track of another buffer");
    *named = (gpujob_named){
        .type = (gpujob_type)description->type,
        .rank = (uint32_t)description->shape.rank,
        .mode = (uint32_t)description->mode,
        .owner = (uint32_t)description->owner,
        .group = (uint32_t)description->group,
        .identity = description->identity,
        .rounded = description->rounded,
    };
    memcpy(named->name, description->name, sizeof named->name);
    memcpy(named->shape, description->shape.sizes, sizeof named->shape);
    buffer->bytes = response->bytes;
    buffer->extent.range = range_in_space(description->identity | 1ULL << 63, 0, buffer->bytes);
    return true;
}

gpujob_buffer *buffer_obtain_named(struct buffers *buffers, struct wait *wait,
                                   struct link_request *request, struct failure *failure) {
    gpujob_buffer *buffer = buffer_new(buffers, BUFFER_NAMED, failure);
    if (!buffer || (buffer_request(buffer, wait, request, failure) &&
                    describe(buffer, &request->message, failure)))
        return buffer;
    buffer_destroy(buffer);
    return NULL;
}

/* A handle stands for one buffer, not for its name. */
static bool reopen(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    struct link_request request = REQUEST(.verb = VERB_OPEN);
    memcpy(request.message.named.name, buffer->named->name, NAME_SIZE);
    bool opened = buffer_request(buffer, wait, &request, failure);
    if (opened ? request.message.named.identity == buffer->named->identity
               : failure->status != STATUS_NOT_FOUND)
        return opened;
    return fail(failure, STATUS_BUFFER_LOST,
                "the named buffer '%.160s' is gone: it was removed, or gpujobd was stopped%s",
                buffer->named->name, opened ? "; another buffer now has its name" : "");
}

bool buffer_restore(gpujob_buffer *buffer, struct wait *wait, struct failure *failure) {
    if (buffer->epoch == buffer->owner->link->epoch)
        return true;
    switch (buffer->sort) {
    case BUFFER_HOST:
        return attach(buffer, wait, failure);
    case BUFFER_NAMED:
        return reopen(buffer, wait, failure);
    case BUFFER_INHERITED:
        return fail(failure, STATUS_BUFFER_LOST,
                    "the buffer belongs to the process that forked this one; make another here, or "
                    "share a named buffer");
    default:
        if (buffer->for_chunks)
            return fail(failure, STATUS_DISCONNECTED,
                        "gpujobd restarted between two chunks of the job");
        return fail(failure, STATUS_BUFFER_LOST,
                    "the device buffer was lost when gpujobd restarted or the connection broke; "
                    "make and fill another, or use a named buffer, which survives");
    }
}

void buffer_destroy(gpujob_buffer *buffer) {
    struct buffers *buffers = buffer->owner;
    release_number(buffers, buffer->epoch, buffer->number);
    ranges_remove(&buffers->by_address, &buffer->extent);
    DL_DELETE(buffers->all, buffer);
    if (buffer->data)
        munmap(buffer->data, buffer_mapped_bytes(buffer));
    if (buffer->snapshot)
        munmap(buffer->snapshot, buffer_mapped_bytes(buffer));
    close_descriptor(&buffer->memfd);
    free(buffer->named);
    free(buffer);
}
