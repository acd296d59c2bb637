#include "daemon/transport/zeromq.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <zmq.h>

#include "daemon/base/loop.h"
#include "daemon/transport/job_sockets.h"

enum {
    LINGER_MS = 200,
    COPIED_BODY_BYTES = 8 << 10, /* a body this small would keep all of ZeroMQ's read buffer */
    PARCEL_OVERHEAD = 256,
    REPLY_ALLOWANCE = 1024, /* a reply's bytes beside its inline operands, in a parcel of its own */
};

struct zeromq_message {
    struct message message;
    zmq_msg_t route, body;
    _Alignas(struct cut_message) char copy[]; /* in place of a small body */
};

struct zeromq_channel {
    struct channel channel;
    struct user *user;
    struct job_socket socket;
    /* The bytes of its parcels, plus one while it is open. The thread that ends them frees it. */
    _Atomic uint64_t unread;
    size_t route_size;
    char route[];
};

/* Replies that ZeroMQ holds. */
struct parcel {
    struct zeromq_channel *channel;
    uint64_t bytes;
};

static void *context, *router;
static bool drained; /* its descriptor will show the next message */

static bool set_option(int option, int value) {
    return zmq_setsockopt(router, option, &value, sizeof value) == 0;
}

static void rouse(void) { drained = false; }

static void on_signal(void *unused) {
    (void)unused;
    rouse();
}

static bool watch_router(void) {
    static struct watch watch = {.ready = on_signal};
    int descriptor;
    size_t size = sizeof descriptor;
    return zmq_getsockopt(router, ZMQ_FD, &descriptor, &size) == 0 &&
           loop_watch(descriptor, EPOLLIN, &watch);
}

/* ZeroMQ closes the descriptor that it is given, and ignores the address. */
static bool bind_router(int listener) {
    int copy = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    job_sockets_start(copy);
    if (set_option(ZMQ_USE_FD, copy) && zmq_bind(router, "ipc://listener") == 0)
        return true;
    close(copy);
    return false;
}

bool zeromq_start(int listener, struct failure *failure) {
    int64_t largest = (int64_t)inline_memory_slack();
    context = must_have(zmq_ctx_new());
    router = zmq_socket(context, ZMQ_ROUTER);
    /* No high-water mark, at which replies would be lost: send_replies bounds them in bytes. No
     * limit on the handshake, which would cut off for good a client that was stopped during it. */
    return (router && set_option(ZMQ_ROUTER_MANDATORY, 1) && set_option(ZMQ_SNDHWM, 0) &&
            set_option(ZMQ_LINGER, LINGER_MS) && set_option(ZMQ_HANDSHAKE_IVL, 0) &&
            zmq_setsockopt(router, ZMQ_MAXMSGSIZE, &largest, sizeof largest) == 0 &&
            watch_router() && bind_router(listener)) ||
           fail_with_errno(failure, "gpujobd cannot open the job socket");
}

static void stop(void) {
    zmq_close(router);
    zmq_ctx_term(context);
    job_sockets_stop();
}

/* The frames of a message arrive together, so only a signal can make this fail. Returns whether
 * more follow. */
static bool receive_frame(zmq_msg_t *frame) {
    TEMP_FAILURE_RETRY(zmq_msg_recv(frame, router, ZMQ_DONTWAIT));
    return zmq_msg_more(frame);
}

static struct zeromq_message *message_new(size_t copy_size) {
    struct zeromq_message *own = must_have(malloc(sizeof *own + copy_size));
    own->message = (struct message){&ZEROMQ_TRANSPORT, own->copy, copy_size, .references = 1};
    zmq_msg_init(&own->route);
    zmq_msg_init(&own->body);
    return own;
}

static struct message *message_of_cut(struct cut_message *cut) {
    struct zeromq_message *own = message_new(sizeof *cut);
    const struct cut_message *kept = memcpy(own->copy, cut, sizeof *cut);
    free(cut);
    own->message.data = kept->head.bytes;
    own->message.size = kept->head.size;
    own->message.cut_off = &kept->failure;
    return &own->message;
}

static struct message *receive(bool lazily) {
    struct cut_message *cut = job_sockets_take_cut();
    if (cut)
        return message_of_cut(cut);
    if (lazily && drained && !job_sockets_need_drain())
        return NULL;
    zmq_msg_t route, body, excess;
    zmq_msg_init(&route);
    bool received = zmq_msg_recv(&route, router, ZMQ_DONTWAIT) >= 0;
    drained = !received && zmq_errno() == EAGAIN;
    if (!received) {
        if (drained)
            job_sockets_note_drained();
        return NULL;
    }
    zmq_msg_init(&body);
    zmq_msg_init(&excess);
    bool multipart = receive_frame(&body);
    while (multipart && receive_frame(&excess))
        continue;
    zmq_msg_close(&excess);

    size_t size = zmq_msg_size(&body);
    struct zeromq_message *own = message_new(size <= COPIED_BODY_BYTES ? size : 0);
    zmq_msg_move(&own->route, &route);
    if (size <= COPIED_BODY_BYTES) {
        memcpy(own->copy, zmq_msg_data(&body), size);
    } else {
        zmq_msg_move(&own->body, &body);
        own->message.data = zmq_msg_data(&own->body);
        own->message.size = size;
    }
    zmq_msg_close(&body);
    own->message.multipart = multipart;
    return &own->message;
}

static void release(struct message *message) {
    struct zeromq_message *own = (struct zeromq_message *)message;
    zmq_msg_close(&own->route);
    zmq_msg_close(&own->body);
    free(own);
}

static struct channel *open_channel(const struct message *first, struct user *user) {
    zmq_msg_t *route = &((struct zeromq_message *)first)->route;
    struct zeromq_channel *own = must_have(malloc(sizeof *own + zmq_msg_size(route)));
    *own = (struct zeromq_channel){
        {.transport = &ZEROMQ_TRANSPORT}, user, .unread = 1, zmq_msg_size(route)};
    memcpy(own->route, zmq_msg_data(route), own->route_size);
    return &own->channel;
}

static bool came_by(struct channel *channel, const struct message *message) {
    struct zeromq_channel *own = (struct zeromq_channel *)channel;
    zmq_msg_t *route = &((struct zeromq_message *)message)->route;
    if (message->transport != &ZEROMQ_TRANSPORT || zmq_msg_size(route) != own->route_size ||
        memcmp(own->route, zmq_msg_data(route), own->route_size) != 0)
        return false;
    if (!own->socket.serial)
        own->socket = job_socket_find(zmq_msg_get(route, ZMQ_SRCFD));
    return true;
}

static void reduce_unread(struct zeromq_channel *own, uint64_t bytes) {
    if (atomic_fetch_sub(&own->unread, bytes) == bytes)
        free(own);
}

/* On ZeroMQ's thread. */
static void parcel_gone(void *data, void *hint) {
    struct parcel *parcel = hint;
    inline_memory_add(parcel->channel->user, -(int64_t)parcel->bytes);
    reduce_unread(parcel->channel, parcel->bytes);
    free(parcel);
    free(data);
}

/* Closes `body`. Fails if the channel's job socket has closed. */
static bool send_body(const struct zeromq_channel *own, zmq_msg_t *body) {
    drained = false;
    bool sent = TEMP_FAILURE_RETRY(zmq_send(router, own->route, own->route_size,
                                            ZMQ_SNDMORE | ZMQ_DONTWAIT)) >= 0 &&
                TEMP_FAILURE_RETRY(zmq_msg_send(body, router, ZMQ_DONTWAIT)) >= 0;
    zmq_msg_close(body);
    return sent;
}

/* All of a channel's messages may have come while they could still have been from an earlier socket
 * with the same descriptor. If its route takes an empty message now, they were not. */
static void close_channel(struct channel *channel) {
    struct zeromq_channel *own = (struct zeromq_channel *)channel;
    struct job_socket socket = own->socket;
    zmq_msg_t nothing;
    zmq_msg_init(&nothing);
    if (!socket.serial)
        socket = job_socket_find(socket.descriptor);
    if (own->socket.serial || (socket.serial && send_body(own, &nothing)))
        job_socket_end(socket);
    reduce_unread(own, 1);
}

static bool send_parcel(struct zeromq_channel *own, msgpack_sbuffer *replies) {
    size_t size = replies->size;
    void *data = must_have(realloc(msgpack_sbuffer_release(replies), size));
    struct parcel *parcel = must_have(malloc(sizeof *parcel));
    *parcel = (struct parcel){own, size + PARCEL_OVERHEAD};
    own->unread += parcel->bytes;
    inline_memory_add(own->user, (int64_t)parcel->bytes);
    zmq_msg_t body;
    if (zmq_msg_init_data(&body, data, size, parcel_gone, parcel) < 0)
        must_have(NULL);
    return send_body(own, &body);
}

static bool send_replies(struct channel *channel, msgpack_sbuffer *replies,
                         struct failure *failure) {
    struct zeromq_channel *own = (struct zeromq_channel *)channel;
    uint64_t credit =
        limits.values[LIMIT_CREDIT_BYTES] + limits.values[LIMIT_CREDIT_JOBS] * REPLY_ALLOWANCE;
    /* Twice, since ZeroMQ may let go of a parcel only after the client has read it. */
    if (own->unread > 2 * credit)
        return fail(failure, STATUS_LIMIT,
                    "the client has more replies unread than --credit-jobs and --credit-bytes "
                    "allow; read replies before sending more jobs");
    if (!inline_memory_check(own->user, own->unread, failure))
        return false;
    return send_parcel(own, replies) ||
           fail(failure, STATUS_DISCONNECTED, "the client's job socket has closed");
}

const struct server_transport ZEROMQ_TRANSPORT = {
    .receive = receive,
    .release = release,
    .open = open_channel,
    .came_by = came_by,
    .send = send_replies,
    .close = close_channel,
    .rouse = rouse,
    .stop = stop,
};
