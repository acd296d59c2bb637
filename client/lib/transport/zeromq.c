/* The job socket: a DEALER in a ZeroMQ context of its own. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <zmq.h>

#include "client/lib/base/signals.h"
#include "client/lib/transport/transport.h"
#include "proto/endpoint.h"
#include "proto/system.h"

enum { ZEROMQ_DESCRIPTORS = 8 };

struct zeromq {
    struct job_transport transport;
    void *context, *socket;
    zmq_msg_t received;
    struct sockaddr_un peer; /* the daemon's own name for its job socket */
    bool drained; /* ZMQ_FD shows a message only if the last use of the socket found none */
};

static bool zeromq_start(struct job_transport *transport, const char *endpoint,
                         struct failure *failure) {
    struct zeromq *zeromq = (struct zeromq *)transport;
    char address[sizeof "ipc://" + ENDPOINT_SIZE + sizeof JOB_SOCKET_NAME];
    snprintf(address, sizeof address, "ipc://%s/" JOB_SOCKET_NAME, endpoint);
    zeromq->drained = false;
    return zmq_connect(zeromq->socket, address) == 0 ||
           fail_with_errno(failure, "cannot connect the job socket");
}

static bool zeromq_send(struct job_transport *transport, struct bytes message) {
    struct zeromq *zeromq = (struct zeromq *)transport;
    zeromq->drained = false;
    transport->sent++;
    return TEMP_FAILURE_RETRY(zmq_send(zeromq->socket, message.data, message.size, ZMQ_DONTWAIT)) >=
           0;
}

static bool zeromq_receive(struct job_transport *transport, struct bytes *message) {
    struct zeromq *zeromq = (struct zeromq *)transport;
    zeromq->drained =
        TEMP_FAILURE_RETRY(zmq_msg_recv(&zeromq->received, zeromq->socket, ZMQ_DONTWAIT)) < 0;
    if (!zeromq->drained)
        *message = (struct bytes){zmq_msg_data(&zeromq->received), zmq_msg_size(&zeromq->received)};
    transport->received += !zeromq->drained;
    return !zeromq->drained;
}

static bool zeromq_arm(struct job_transport *transport) {
    return ((struct zeromq *)transport)->drained;
}

static void zeromq_close(struct job_transport *transport) {
    struct zeromq *zeromq = (struct zeromq *)transport;
    zmq_msg_close(&zeromq->received);
    if (zeromq->socket)
        zmq_close(zeromq->socket);
    if (zeromq->context)
        TEMP_FAILURE_RETRY(zmq_ctx_term(zeromq->context));
    free(zeromq);
}

static bool has_peer(int descriptor, struct sockaddr_un *peer) {
    *peer = (struct sockaddr_un){0};
    return getpeername(descriptor, (struct sockaddr *)peer, &(socklen_t){sizeof *peer - 1}) == 0 &&
           peer->sun_family == AF_UNIX && *peer->sun_path;
}

/* ZeroMQ's objects stay behind untouched, since their threads are not in this process. But its
 * connection would hold a descriptor in the daemon for as long as the child lives, and ZeroMQ does
 * not say which that is. */
static void zeromq_disown(struct job_transport *transport) {
    const struct zeromq *zeromq = (struct zeromq *)transport;
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct sockaddr_un peer;
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (has_peer(descriptor, &peer) && strcmp(peer.sun_path, zeromq->peer.sun_path) == 0)
            close(descriptor);
    }
    if (listing)
        closedir(listing);
    free(transport);
}

static const struct job_transport_calls CALLS = {.start = zeromq_start,
                                                 .send = zeromq_send,
                                                 .receive = zeromq_receive,
                                                 .arm = zeromq_arm,
                                                 .close = zeromq_close,
                                                 .disown = zeromq_disown};

/* ZeroMQ aborts the process where it runs out of descriptors. */
static bool has_spare_descriptors(int any, int count) {
    CLOSED_ON_RETURN int spare = fcntl(any, F_DUPFD_CLOEXEC, 0);
    return spare >= 0 && (count == 1 || has_spare_descriptors(any, count - 1));
}

static bool set_option(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

/* With no interval at all the socket would drop a dead daemon's last replies. Credit bounds the
 * queues, and a daemon that is merely stopped may finish its handshake later. */
static bool make_socket(struct zeromq *zeromq) {
    WITHOUT_SIGNALS;
    size_t size = sizeof zeromq->transport.signal;
    return (zeromq->context = zmq_ctx_new()) &&
           zmq_ctx_set(zeromq->context, ZMQ_MAX_SOCKETS, 1) == 0 &&
           (zeromq->socket = zmq_socket(zeromq->context, ZMQ_DEALER)) &&
           set_option(zeromq->socket, ZMQ_LINGER, 0) &&
           set_option(zeromq->socket, ZMQ_RECONNECT_IVL, INT_MAX) &&
           set_option(zeromq->socket, ZMQ_SNDHWM, 0) && set_option(zeromq->socket, ZMQ_RCVHWM, 0) &&
           set_option(zeromq->socket, ZMQ_HANDSHAKE_IVL, 0) &&
           zmq_getsockopt(zeromq->socket, ZMQ_FD, &zeromq->transport.signal, &size) == 0;
}

struct job_transport *zeromq_open(int control, struct failure *failure) {
    struct zeromq *zeromq = calloc(1, sizeof *zeromq);
    if (zeromq) {
        zeromq->transport.calls = &CALLS;
        zeromq->transport.bell = -1;
        zmq_msg_init(&zeromq->received);
        struct sockaddr_un beside;
        if (has_peer(control, &beside))
            endpoint_address(&zeromq->peer, dirname(beside.sun_path), JOB_SOCKET_NAME);
        if (has_spare_descriptors(control, ZEROMQ_DESCRIPTORS) && make_socket(zeromq))
            return &zeromq->transport;
    }
    fail_with_errno(failure, "cannot open the job socket");
    if (zeromq)
        zeromq_close(&zeromq->transport);
    return NULL;
}
