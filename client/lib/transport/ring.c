/* A pair of rings in memory that is shared with the daemon, in front of the job socket. The socket
 * carries what a ring has no room for, and each entry says how many messages went that way first.
 */
#include "proto/ring.h"

#include "client/lib/transport/transport.h"
#include "proto/control.h"
#include "proto/system.h"

struct ring_transport {
    struct job_transport transport;
    struct job_transport *socket;
    struct ring_pair *pair;
    struct ring_writer jobs;
    struct ring_reader replies;
    struct bytes held; /* the socket's last message, until the entries before it are taken */
    bool is_holding;
    bool must_ask_socket; /* whatever the daemon's count says, to clear its signal */
    bool is_orphaned;     /* the daemon has gone, perhaps with a message that entries wait for */
    uint8_t entry[RING_LARGEST];
};

/* The daemon learns the way back by the socket from a first message there. */
static bool ring_send(struct job_transport *transport, struct bytes message) {
    struct ring_transport *ring = (struct ring_transport *)transport;
    if (!ring->socket->sent || !ring_put(&ring->jobs, message, ring->socket->sent))
        return ring->socket->calls->send(ring->socket, message);
    atomic_thread_fence(memory_order_seq_cst);
    if (ring_must_wake(&ring->jobs))
        bell_ring(transport->bell);
    return true;
}

static size_t peek(const struct ring_transport *ring) {
    return ring->is_orphaned ? ring_peek_any(&ring->replies)
                             : ring_peek(&ring->replies, ring->socket->received - ring->is_holding);
}

static void ask_socket(struct ring_transport *ring) {
    uint64_t sent = atomic_load_explicit(&ring->pair->sent_by_socket, memory_order_relaxed);
    if (ring->must_ask_socket || sent != ring->socket->received)
        ring->must_ask_socket = ring->is_holding =
            ring->socket->calls->receive(ring->socket, &ring->held);
}

static struct bytes take(struct ring_transport *ring, size_t size) {
    static const uint8_t NO_MSGPACK = 0xc1;
    bool is_wild = size > RING_LARGEST;
    ring_take(&ring->replies, ring->entry, is_wild ? 0 : size);
    return is_wild ? (struct bytes){&NO_MSGPACK, 1} : (struct bytes){ring->entry, size};
}

static bool ring_receive(struct job_transport *transport, struct bytes *message) {
    struct ring_transport *ring = (struct ring_transport *)transport;
    if (!ring->is_holding)
        ask_socket(ring);
    size_t size = peek(ring);
    if (!size && !ring->is_holding) {
        ring_prepare(&ring->jobs);
        return false;
    }
    *message = size ? take(ring, size) : ring->held;
    ring->is_holding &= size != 0;
    return true;
}

static bool ring_arm(struct job_transport *transport) {
    struct ring_transport *ring = (struct ring_transport *)transport;
    ring->must_ask_socket = !ring->socket->calls->arm(ring->socket);
    if (ring->must_ask_socket || peek(ring))
        return false;
    ring_ask_for_bell(&ring->replies);
    return !peek(ring);
}

static void ring_heed(struct job_transport *transport, int signal) {
    struct ring_transport *ring = (struct ring_transport *)transport;
    if (signal == transport->bell)
        ring->is_orphaned = !bell_silence(signal);
    else
        ring->must_ask_socket = true;
}

/* Returns the socket. */
static struct job_transport *free_ring(struct job_transport *transport) {
    struct ring_transport *ring = (struct ring_transport *)transport;
    struct job_transport *socket = ring->socket;
    ring_pair_unmap(ring->pair);
    close(transport->bell);
    free(ring);
    return socket;
}

static void ring_close(struct job_transport *transport) {
    struct job_transport *socket = free_ring(transport);
    socket->calls->close(socket);
}

static void ring_disown(struct job_transport *transport) {
    struct job_transport *socket = free_ring(transport);
    socket->calls->disown(socket);
}

static const struct job_transport_calls CALLS = {.send = ring_send,
                                                 .receive = ring_receive,
                                                 .arm = ring_arm,
                                                 .heed = ring_heed,
                                                 .close = ring_close,
                                                 .disown = ring_disown};

struct job_transport *ring_open(struct job_transport *socket, int *bell) {
    struct control packet;
    CLOSED_ON_RETURN int memfd = -1;
    if (control_receive(*bell, &packet, &memfd) || packet.bytes != sizeof(struct ring_pair))
        return NULL;
    struct ring_transport *ring = malloc(sizeof *ring);
    struct ring_pair *pair = ring ? ring_pair_map(memfd) : NULL;
    if (!pair) {
        free(ring);
        return NULL;
    }
    memset(ring, 0, offsetof(struct ring_transport, entry)); /* whose pages few will ever touch */
    ring->transport = (struct job_transport){&CALLS, .signal = socket->signal, .bell = *bell};
    ring->socket = socket;
    ring->pair = pair;
    ring->jobs.ring = &pair->jobs;
    ring->replies.ring = &pair->replies;
    *bell = -1;
    return &ring->transport;
}
