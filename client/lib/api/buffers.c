/* The calls that make, describe and free buffers. */
#include "client/lib/api/connection.h"
#include "client/lib/base/received.h"
#include "client/lib/base/result.h"

static gpujob_status create(gpujob *connection, enum buffer_sort sort, uint64_t bytes,
                            gpujob_buffer **buffer) {
    LOCK(&connection->link);
    struct failure failure;
    struct wait wait = usual_wait(&connection->link);
    *buffer = buffer_create(&connection->buffers, &wait, sort, bytes, false, &failure);
    return *buffer ? GPUJOB_OK : report_failure(&failure);
}

gpujob_status gpujob_host_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer) {
    return create(connection, BUFFER_HOST, bytes, buffer);
}

gpujob_status gpujob_device_buffer(gpujob *connection, uint64_t bytes, gpujob_buffer **buffer) {
    return create(connection, BUFFER_DEVICE, bytes, buffer);
}

void gpujob_buffer_free(gpujob_buffer *buffer) {
    if (!buffer)
        return;
    gpujob *connection = (gpujob *)link_lock(buffer->owner->link);
    if (buffer->data)
        flights_forget_memory(&connection->flights, buffer->extent.range);
    buffer_destroy(buffer);
    connection_release(connection);
}

void *gpujob_buffer_data(const gpujob_buffer *buffer) { return buffer->data; }
uint64_t gpujob_buffer_bytes(const gpujob_buffer *buffer) { return buffer->bytes; }
const gpujob_named *gpujob_buffer_named(const gpujob_buffer *buffer) { return buffer->named; }

/* ---- Named buffers ---- */

static bool set_name(struct link_request *request, const char *name, struct failure *failure) {
    return memccpy(request->message.named.name, name, '\0', NAME_SIZE) ||
           fail(failure, STATUS_INVALID, "the buffer name '%.32s...' is longer than %d bytes", name,
                NAME_SIZE - 1);
}

static gpujob_status obtain(gpujob *connection, const char *name, struct link_request *request,
                            gpujob_buffer **handle) {
    LOCK(&connection->link);
    struct failure failure;
    struct wait wait = usual_wait(&connection->link);
    gpujob_buffer *buffer =
        set_name(request, name, &failure)
            ? buffer_obtain_named(&connection->buffers, &wait, request, &failure)
            : NULL;
    gpujob_status status = buffer ? GPUJOB_OK : report_failure(&failure);
    if (handle)
        *handle = buffer;
    else if (buffer)
        buffer_destroy(buffer);
    return status;
}

gpujob_status gpujob_named_create(gpujob *connection, const gpujob_named *description,
                                  gpujob_buffer **buffer) {
    if (description->rank > MAX_RANK)
        return report_invalid("a named buffer has at most %d axes", MAX_RANK);
    struct link_request request = REQUEST(.verb = VERB_CREATE);
    struct named_description *named = &request.message.named;
    named->type = description->type;
    named->shape.rank = description->rank;
    memcpy(named->shape.sizes, description->shape, description->rank * sizeof *description->shape);
    named->mode = description->mode;
    named->rounded = description->rounded != 0;
    named->has_group = description->has_group;
    named->group = description->has_group ? description->group : 0;
    return obtain(connection, description->name, &request, buffer);
}

gpujob_status gpujob_named_open(gpujob *connection, const char *name, gpujob_buffer **buffer) {
    return obtain(connection, name, &REQUEST(.verb = VERB_OPEN), buffer);
}

static gpujob_status act_on_name(gpujob *connection, enum verb verb, const char *name) {
    LOCK(&connection->link);
    struct failure failure;
    struct wait wait = usual_wait(&connection->link);
    struct link_request request = REQUEST(.verb = verb);
    bool done = set_name(&request, name, &failure) &&
                request_make(&connection->link, &wait, &request, &failure);
    return done ? GPUJOB_OK : report_failure(&failure);
}

gpujob_status gpujob_named_accept(gpujob *connection, const char *name) {
    return act_on_name(connection, VERB_ACCEPT, name);
}

gpujob_status gpujob_named_remove(gpujob *connection, const char *name) {
    return act_on_name(connection, VERB_REMOVE, name);
}

gpujob_status gpujob_named_export(gpujob_buffer *buffer, int *descriptor, uint64_t *bytes) {
    if (buffer->sort != BUFFER_NAMED)
        return report_invalid("only a named buffer can be exported");
    struct link *link = buffer->owner->link;
    LOCK(link);
    struct failure failure;
    struct wait wait = usual_wait(link);
    while (buffer_restore(buffer, &wait, &failure)) {
        struct link_request request = REQUEST(.verb = VERB_EXPORT, .buffer = buffer->number);
        request.epoch = buffer->epoch;
        if (request_make(link, &wait, &request, &failure) &&
            check_descriptor(request.descriptor, &failure)) {
            *descriptor = request.descriptor;
            *bytes = request.message.bytes;
            return GPUJOB_OK;
        }
        if (link->state != LINK_UP || buffer->epoch == link->epoch) /* else its number is void */
            break;
    }
    return report_failure(&failure);
}
