/* The link: a connection's dealings with one daemon after another. Its files call one way:
 *
 *   request → wait → link → replies → outgoing,    and link → dial, ring_move, descriptor
 *
 * Its mutex guards the whole connection, the layers above included, and is never held while a
 * thread blocks. Functions expect it locked unless they say otherwise, and those that take a
 * `struct wait` may unlock it for a while. No thread of the library reads replies: whichever caller
 * waits takes them in for all. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/lib/transport/transport.h"
#include "gpujob.h"
#include "proto/control.h"
#include "proto/endpoint.h"
#include "proto/spin.h"

#define LONGEST_SPIN (250 * MICROSECONDS)

enum link_state {
    LINK_DOWN,
    LINK_DIALLING,  /* the alarm brings the next attempt */
    LINK_GREETING,  /* hello is sent */
    LINK_RECALLING, /* the daemon has been asked about the jobs in doubt */
    LINK_UP,
    LINK_FADING, /* the daemon has gone, and its last replies may still come in */
};

struct link_request {
    struct control message; /* the request, and then its response */
    int descriptor;         /* the caller's, to send, and then the response's, for the caller */
    uint64_t epoch; /* the only one that it may be sent in, or 0; then that of its response */
    bool answered;
    struct link_request *next;
};

struct link {
    pthread_mutex_t mutex;
    atomic_uint contenders; /* threads that are waiting for the mutex, or for news */
    gpujob_options options;
    uint64_t forks; /* how many lie between this process and the one that connected */
    bool closed;
    bool changed;     /* something has happened that waiting threads have not been told */
    bool has_results; /* the layer above holds some, which the descriptor must show */

    enum link_state state;
    uint64_t epoch; /* changes whenever the daemon's numbers for buffers and jobs become void */
    uint64_t alarm, ended_at, give_up_at, checked_at;
    uint64_t silent_since; /* when a sign of life was asked for, or 0 once one has come */
    int control;
    struct job_transport *transport;
    struct link_request *requests;
    uint64_t last_request_id;
    uint8_t token[TOKEN_SIZE], lost_token[TOKEN_SIZE];
    struct welcome welcome;

    struct {
        msgpack_sbuffer message;
        unsigned due; /* its entries, but for notes that can wait */
    } outgoing;

    struct ring_move {
        uint64_t consider_at;  /* a count of messages sent */
        uint64_t counted_from; /* the time since which they have gone */
        uint64_t request_id;
    } ring_move;

    struct reply_table {
        struct reply_slot *slots; /* by id */
        uint64_t last_id;
        uint64_t count, bytes; /* the credit that the slots hold */
        uint64_t doubtful;     /* among them, until the next daemon says what became of them */
        uint64_t alarm;        /* no job is overdue before it */
        struct sent_job *first_answered, *last_answered; /* for the layer above to take */
    } replies;

    struct link_waiters {
        pthread_cond_t news;
        int wake;     /* an eventfd that the watcher polls */
        bool watched; /* a thread is blocked on the sockets */
        bool spun;    /* a thread is spinning on them */
        uint64_t spin_time;
        struct spinner spinner;
    } waiters;

    struct link_descriptor {
        int epoll, ready, timer;
        bool is_ready;
        uint64_t alarm;
    } descriptor;

    struct failure failure;       /* why it is not up */
    char endpoint[ENDPOINT_SIZE]; /* empty until one is named or found */
};

/* The transport's descriptors to poll, or -1. The bell of a daemon that has gone would poll as
 * readable for ever. */
static inline int link_signal(const struct link *link) {
    return link->transport ? link->transport->signal : -1;
}

static inline int link_bell(const struct link *link) {
    return link->transport && link->control >= 0 ? link->transport->bell : -1;
}
