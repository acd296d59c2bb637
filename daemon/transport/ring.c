#include "daemon/transport/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <utlist.h>

#include "daemon/base/blocking_task.h"
#include "daemon/base/loop.h"
#include "proto/control.h"
#include "proto/ring.h"

/* Looking at a ring for this long costs about as much as being told by its bell. */
static const uint64_t ACTIVE_TIME = 1 * MILLISECONDS;

struct ring_channel {
    struct channel channel;
    struct ring_channel *prev, *next; /* among the active; NULL while it rests */
    struct channel *socket;           /* NULL before the connection's first message */
    struct ring_reader jobs;
    struct ring_writer replies;
    uint64_t used_at;
    uint64_t overtaken_end; /* no entry past this is older than the socket's last message */
    void *sender;           /* NULL once the channel has closed */
    bool hung_up;           /* the client has closed its end of the bell */
    struct ring_pair *pair;
    int bell;
    struct watch watch;
    struct ring_channel *older, *newer; /* among all that have been adopted */
    struct user *user;
};

struct ring_message {
    struct message message;
    char data[];
};

struct ring_release {
    struct blocking_task task;
    struct ring_channel *ring;
};

static struct ring_channel *adopted;
static struct ring_channel *active; /* a circle, from the one whose turn is next */

static void activate(struct ring_channel *ring) {
    ring->used_at = loop_now;
    if (!ring->next)
        CDL_APPEND(active, ring);
}

static void deactivate(struct ring_channel *ring) {
    if (ring->next)
        CDL_DELETE(active, ring);
    ring->prev = ring->next = NULL;
}

bool rings_are_active(void) { return active; }

/* A fence after each reply would stall the loop until the client's cache line has come. Instead
 * this is asked at every look at the ring, and after a fence only before the ring rests. */
static void wake_client(struct ring_channel *ring) {
    if (ring_must_wake(&ring->replies))
        bell_ring(ring->bell);
}

static size_t peek(const struct ring_channel *ring) {
    return ring->socket ? ring_peek(&ring->jobs, ring->socket->received) : 0;
}

static void rest(struct ring_channel *ring) {
    ring_ask_for_bell(&ring->jobs);
    wake_client(ring);
    if (peek(ring))
        ring->used_at = loop_now;
    else
        deactivate(ring);
}

void rings_rest(void) {
    struct ring_channel *ring, *last, *next;
    CDL_FOREACH_SAFE(active, ring, last, next) { rest(ring); }
}

void rings_prepare(void) {
    struct ring_channel *ring;
    CDL_FOREACH(active, ring) { ring_prepare(&ring->replies); }
}

static void rouse(void) {
    for (struct ring_channel *ring = adopted; ring; ring = ring->newer)
        if (ring->sender)
            activate(ring);
}

/* An entry that cannot be there comes out empty, and so without the token that it needs. */
static struct message *take(struct ring_channel *ring, size_t size) {
    size = size <= RING_LARGEST ? size : 0;
    struct ring_message *own = must_have(malloc(sizeof *own + size));
    own->message = (struct message){.transport = &RING_TRANSPORT,
                                    .data = own->data,
                                    .size = size,
                                    .sender = ring->sender,
                                    .references = 1};
    ring_take(&ring->jobs, own->data, size);
    ring->used_at = loop_now;
    return &own->message;
}

static struct message *receive(bool lazily) {
    (void)lazily;
    struct ring_channel *ring, *last, *next;
    CDL_FOREACH_SAFE(active, ring, last, next) {
        wake_client(ring);
        size_t size = peek(ring);
        if (size) {
            active = ring->next;
            return take(ring, size);
        }
        if (loop_now - ring->used_at > ACTIVE_TIME)
            rest(ring);
    }
    return NULL;
}

static void release(struct message *message) { free(message); }

static bool came_by(struct channel *channel, const struct message *message) {
    struct ring_channel *ring = (struct ring_channel *)channel;
    if (!channel_accepts(&ring->socket, message, ring->user))
        return false;
    ring->overtaken_end = ring->jobs.position + RING_BYTES;
    activate(ring); /* an entry may have waited for this message */
    return true;
}

struct message *ring_overtaken(struct channel *channel) {
    struct ring_channel *ring = (struct ring_channel *)channel;
    size_t size = channel_is_ring(channel) ? ring_peek(&ring->jobs, ring->socket->received - 1) : 0;
    return size && ring->jobs.position < ring->overtaken_end ? take(ring, size) : NULL;
}

/* Only an entry from the client shows that it has mapped the ring. */
static bool send_replies(struct channel *channel, msgpack_sbuffer *replies,
                         struct failure *failure) {
    struct ring_channel *ring = (struct ring_channel *)channel;
    struct bytes message = {replies->data, replies->size};
    if (ring->jobs.position && ring_put(&ring->replies, message, ring->socket->sent)) {
        replies->size = 0;
        activate(ring);
        wake_client(ring);
        return true;
    }
    bool sent = channel_send(ring->socket, replies, failure);
    atomic_store_explicit(&ring->pair->sent_by_socket, ring->socket->sent, memory_order_relaxed);
    return sent;
}

static struct charge charge_of(struct user *user) {
    return (struct charge){user, LIMIT_RINGS, LIMIT_RINGS, .count = 1};
}

/* The pages count as the daemon's, so a client that keeps its mapping must not keep them. */
static void free_ring(struct ring_channel *ring) {
    if (ring->pair) {
        madvise(ring->pair, sizeof *ring->pair, MADV_REMOVE);
        ring_pair_unmap(ring->pair);
    }
    close_descriptor(&ring->bell);
    charge_return(charge_of(ring->user));
    free(ring);
}

static void work_on_release(struct blocking_task *task) {
    free_ring(((struct ring_release *)task)->ring);
}

static void finish_release(struct blocking_task *task) { free(task); }

/* Unmapping waits for whatever thread is pinning memory, so the loop does not do it. */
static void start_release(struct ring_channel *ring) {
    struct ring_release *task = must_have(malloc(sizeof *task));
    *task = (struct ring_release){{.work = work_on_release, .finish = finish_release}, ring};
    blocking_task_start(POOL_RELEASES, &task->task);
}

/* Until the client hangs up, it may still be reading its last replies. */
static void release_if_unused(struct ring_channel *ring) {
    if (ring->sender || !ring->hung_up)
        return;
    DL_DELETE2(adopted, ring, older, newer);
    start_release(ring);
}

static void close_channel(struct channel *channel) {
    struct ring_channel *ring = (struct ring_channel *)channel;
    deactivate(ring);
    ring->sender = NULL;
    shutdown(ring->bell, SHUT_WR);
    if (ring->socket)
        ring->socket->transport->close(ring->socket);
    release_if_unused(ring);
}

static void on_bell(void *context) {
    struct ring_channel *ring = context;
    ring->hung_up = !bell_silence(ring->bell);
    if (ring->hung_up) {
        loop_unwatch(ring->bell);
        release_if_unused(ring);
    } else if (ring->sender) {
        activate(ring);
    }
}

static bool make_memory_and_bell(struct ring_channel *ring, int *client_bell) {
    CLOSED_ON_RETURN int memfd = memfd_create("gpujob-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int ends[2];
    if (memfd < 0 || ftruncate(memfd, sizeof *ring->pair) ||
        fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        !(ring->pair = ring_pair_map(memfd)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return false;
    ring->bell = ends[0];
    *client_bell = ends[1];
    ring->jobs.ring = &ring->pair->jobs;
    ring->replies.ring = &ring->pair->replies;
    errno = -control_send(ring->bell, &(struct control){.bytes = sizeof *ring->pair}, memfd);
    return !errno;
}

struct ring_channel *ring_create(struct user *user, int *bell, struct failure *failure) {
    if (!charge_take(charge_of(user), false, failure))
        return NULL;
    struct ring_channel *ring = must_have(malloc(sizeof *ring));
    *ring = (struct ring_channel){
        .channel.transport = &RING_TRANSPORT, .bell = -1, .watch = {on_bell, ring}, .user = user};
    if (make_memory_and_bell(ring, bell))
        return ring;
    fail_with_errno(failure, "gpujobd cannot make a ring");
    close_descriptor(bell);
    free_ring(ring);
    return NULL;
}

bool ring_adopt(struct ring_channel *ring, struct channel **channel, void *sender,
                struct failure *failure) {
    if (!loop_watch(ring->bell, EPOLLIN, &ring->watch)) {
        fail_with_errno(failure, "gpujobd cannot watch a ring");
        start_release(ring);
        return false;
    }
    DL_APPEND2(adopted, ring, older, newer);
    ring->sender = sender;
    ring->socket = *channel;
    ring->pair->sent_by_socket = *channel ? (*channel)->sent : 0;
    *channel = &ring->channel;
    return true;
}

const struct server_transport RING_TRANSPORT = {
    .receive = receive,
    .release = release,
    .came_by = came_by,
    .send = send_replies,
    .close = close_channel,
    .rouse = rouse,
    .stop = rings_rest,
};
