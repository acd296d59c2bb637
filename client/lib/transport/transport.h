/* A way to carry whole messages to one daemon and back, in order. It knows nothing of what they
 * hold, never blocks and never reconnects, so a queued job cannot reach that daemon's successor.
 * One thread at a time uses it. */
#pragma once

#include "proto/wire.h"

struct job_transport {
    const struct job_transport_calls *calls;
    int signal; /* a descriptor to poll, once `arm` has succeeded */
    int bell;   /* a ring has a second one, to poll while the daemon is there; else -1 */
    uint64_t sent, received; /* the job socket's count of its messages */
};

struct job_transport_calls {
    /* Once the daemon has accepted the connection. */
    bool (*start)(struct job_transport *transport, const char *endpoint, struct failure *failure);
    /* False if the transport is broken. */
    bool (*send)(struct job_transport *transport, struct bytes message);
    /* False if none is there. The message lasts until the next `receive`. */
    bool (*receive)(struct job_transport *transport, struct bytes *message);
    /* Whether `signal` will show the next message; if not, `receive` and ask again. Any other call
     * may undo it. */
    bool (*arm)(struct job_transport *transport);
    /* For the signal or the bell, if it may be readable. Then `receive`. May be NULL. */
    void (*heed)(struct job_transport *transport, int descriptor);
    /* Both free it. `disown` is for a forked child, and leaves the parent's use undisturbed. */
    void (*close)(struct job_transport *transport);
    void (*disown)(struct job_transport *transport);
};

/* The job socket of the daemon at the other end of `control`. This starts ZeroMQ's threads, which
 * can be done while the daemon answers the hello. */
struct job_transport *zeromq_open(int control, struct failure *failure);

/* A ring in front of `socket`, from the descriptor that the daemon gave for one. It takes charge of
 * both, unless it fails and returns NULL. */
struct job_transport *ring_open(struct job_transport *socket, int *bell);

/* If so, `receive` finds that nothing is there without a system call. */
static inline bool transport_is_ring(const struct job_transport *transport) {
    return transport && transport->bell >= 0;
}
