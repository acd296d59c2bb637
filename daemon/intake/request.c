#include "daemon/intake/request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "daemon/intake/disconnect.h"
#include "daemon/intake/report.h"
#include "daemon/transport/ring.h"

struct control_request {
    struct blocking_task task; /* first, so that the task is the request */
    struct client *client;
    struct control asked, response;
    int received, to_send;      /* descriptors, or -1 */
    struct open_buffer *buffer; /* a new one */
    struct ring_channel *ring;  /* likewise */
    struct snapshot *snapshot;
};

static void greet(struct control_request *request) {
    struct client *client = request->client;
    struct control *response = &request->response;
    if (request->asked.version != PROTOCOL_VERSION) {
        fail(&response->failure, STATUS_PROTOCOL_ERROR,
             "the client speaks protocol version %" PRIu64 ", and gpujobd version %d",
             request->asked.version, PROTOCOL_VERSION);
    } else if (client->applied_log) {
        fail(&response->failure, STATUS_PROTOCOL_ERROR, "the client has already said hello");
    } else if (client_register(client, &response->failure)) {
        struct welcome *welcome = &response->welcome;
        memcpy(response->token, client->token, TOKEN_SIZE);
        welcome->credit_jobs = limits.values[LIMIT_CREDIT_JOBS];
        welcome->credit_bytes = limits.values[LIMIT_CREDIT_BYTES];
        welcome->message_limit = limits.values[LIMIT_MESSAGE];
        snprintf(welcome->backend, sizeof welcome->backend, "%s", device->name);
        snprintf(welcome->device, sizeof welcome->device, "%s", device->device_name);
        memcpy(welcome->device_uuid, device->device_uuid, sizeof welcome->device_uuid);
    }
}

static void export_buffer(struct control_request *request) {
    struct open_buffer *buffer = client_buffer(request->client, request->asked.buffer);
    struct failure *failure = &request->response.failure;
    if (!buffer || !buffer->named.buffer) {
        fail(failure, STATUS_INVALID, "only an open named buffer can be exported");
    } else if (named_check_writable(&buffer->named, failure)) {
        request->response.bytes = buffer->named.buffer->contents.memory.bytes;
        request->to_send = dup(buffer->named.buffer->contents.memory.descriptor);
        if (request->to_send < 0)
            fail_with_errno(failure, "gpujobd cannot copy a descriptor");
    }
}

static struct open_buffer *make_buffer(struct control_request *request) {
    const struct control *asked = &request->asked;
    struct client *client = request->client;
    struct failure *failure = &request->response.failure;
    if (asked->verb == VERB_ATTACH)
        return buffer_attach(client->user, request->received, asked->bytes, failure);
    if (asked->verb == VERB_ALLOCATE)
        return buffer_allocate(client->user, asked->bytes, failure);
    request->response.named = asked->named;
    return buffer_open_named(client->user, &client->peer, asked->verb == VERB_CREATE,
                             &request->response.named, failure);
}

/* Memory that was freed a moment ago may still be on its way back. */
static struct open_buffer *make_buffer_patiently(struct control_request *request) {
    struct failure *failure = &request->response.failure;
    struct open_buffer *buffer = make_buffer(request);
    if (buffer || failure->stage != STAGE_ALLOCATE)
        return buffer;
    blocking_await_releases();
    failure->status = STATUS_OK;
    return make_buffer(request);
}

static void work(struct blocking_task *task) {
    struct control_request *request = (struct control_request *)task;
    const struct peer *peer = &request->client->peer;
    struct control *response = &request->response;
    switch (request->asked.verb) {
    case VERB_RECALL:
        request->to_send = applied_log_recall(request->asked.token, peer->credentials.uid,
                                              &response->bytes, &response->failure);
        break;
    case VERB_ACCEPT:
        named_accept(peer, request->asked.named.name, &response->failure);
        break;
    case VERB_REMOVE:
        named_remove(peer, request->asked.named.name, &response->failure);
        break;
    case VERB_STATUS:
        request->to_send =
            report_write(request->snapshot, peer, &response->bytes, &response->failure);
        break;
    case VERB_RING:
        request->ring = ring_create(request->client->user, &request->to_send, &response->failure);
        break;
    default:
        request->buffer = make_buffer_patiently(request);
    }
}

/* From here on the client's next request is read. */
static void send_response(struct client *client, const struct control *response, int descriptor) {
    client->has_request = false;
    if (response->failure.status)
        metrics.errors[response->failure.status]++;
    if (!client_is_open(client))
        return;
    int error = control_send(client->socket, response, descriptor);
    struct failure failure;
    if (!error) {
        loop_rewatch(client->socket, EPOLLIN | EPOLLRDHUP, &client->watch);
    } else if (error == -EPIPE || error == -ECONNRESET) {
        disconnect(client);
    } else {
        fail(&failure, STATUS_LIMIT, "the client does not read its responses: %s",
             strerror(-error));
        disconnect_offender(client, &failure);
    }
}

static void respond(struct control_request *request) {
    struct client *client = request->client;
    if (request->buffer) {
        buffer_adopt(request->buffer);
        request->response.bytes = request->buffer->bytes;
        if (client_is_open(client))
            request->response.buffer = client_add_buffer(client, request->buffer);
        else
            buffer_unref(request->buffer);
    }
    if (request->ring &&
        !ring_adopt(request->ring, &client->channel, client, &request->response.failure))
        close_descriptor(&request->to_send);
    device_examine(&request->response.failure);
    close_descriptor(&request->received);
    send_response(client, &request->response, request->to_send);
    close_descriptor(&request->to_send);
    client_unref(client);
    free(request->snapshot);
    free(request);
}

static void finish(struct blocking_task *task) {
    struct control_request *request = (struct control_request *)task;
    thread_share_finish(&request->client->user->share);
    respond(request);
}

/* Does what needs no blocking task. Returns whether the request is settled. */
static bool settle_at_once(struct control_request *request) {
    uint64_t verb = request->asked.verb;
    struct failure *failure = &request->response.failure;
    if (verb == VERB_HELLO)
        greet(request);
    else if (verb == VERB_NONE || verb >= VERB_END)
        fail(failure, STATUS_PROTOCOL_ERROR, "unknown verb %" PRIu64, verb);
    else if (!request->client->applied_log)
        fail(failure, STATUS_PROTOCOL_ERROR, "a connection begins with hello");
    else if (verb == VERB_EXPORT)
        export_buffer(request);
    else if (verb == VERB_RING && channel_is_ring(request->client->channel))
        fail(failure, STATUS_EXISTS, "the connection already has a ring");
    else
        return false;
    return true;
}

void request_begin(struct client *client, const struct control *message, int descriptor) {
    struct control_request *request = must_have(malloc(sizeof *request));
    *request = (struct control_request){
        .task = {.work = work, .finish = finish},
        .client = client,
        .asked = *message,
        .response = {.id = message->id},
        .received = descriptor,
        .to_send = -1,
    };
    client->references++;
    if (settle_at_once(request)) {
        respond(request);
        return;
    }
    if (message->verb == VERB_STATUS)
        request->snapshot = report_snapshot(&client->peer);
    thread_share_start(&client->user->share, &request->task);
}
