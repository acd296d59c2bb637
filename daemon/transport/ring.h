/* Rings in shared memory, for connections that keep busy. A ring's channel holds the connection's
 * channel on the job socket, which carries what the ring has no room for.
 *
 * The loop looks at a ring only while it is active: from its bell until it has been unused for a
 * while, or the loop sleeps. */
#pragma once

#include "daemon/transport/transport.h"

extern const struct server_transport RING_TRANSPORT;

/* Blocks, so it is for another thread than the loop. The ring counts against the user's limit.
 * `*bell` is the client's end, on which the memory's descriptor waits. */
struct ring_channel *ring_create(struct user *user, int *bell, struct failure *failure);

/* Puts the ring in the place of `*channel`, which may be NULL, and of which it takes charge. The
 * ring's messages name `sender`. On failure the ring is freed. */
bool ring_adopt(struct ring_channel *ring, struct channel **channel, void *sender,
                struct failure *failure);

static inline bool channel_is_ring(const struct channel *channel) {
    return channel && channel->transport == &RING_TRANSPORT;
}

/* The next entry that was sent before the message that the channel last accepted from the socket,
 * and must be taken in first. NULL once there is none, or if the channel is no ring. */
struct message *ring_overtaken(struct channel *channel);

/* Whether messages are likely to come with no wake-up. If so, the loop calls rings_rest and has
 * another turn before it sleeps. */
bool rings_are_active(void);

/* Gets ready for the next replies, while the loop has nothing to do but spin. */
void rings_prepare(void);

/* Asks for the bell of every active ring. One that has a message stays active. */
void rings_rest(void);
