/* How clients' messages come and their replies go. A transport moves bytes, and knows neither jobs
 * nor clients: the token in a message says who sent it, and the client then holds a channel for the
 * way back. Only the loop calls these, and none of them blocks. */
#pragma once

#include <msgpack.h>

#include "daemon/base/user.h"

/* One message from a client, in memory that the client cannot change. Jobs with inline operands
 * keep it until they are answered. A transport's own message begins with this. */
struct message {
    const struct server_transport *transport;
    const void *data;
    size_t size;
    bool multipart;                /* it came in several frames, of which this is the first */
    const struct failure *cut_off; /* why only its first bytes came, by no channel; else NULL */
    void *sender; /* whoever its channel was made for, where the transport knows; else NULL */
    uint64_t references;
    struct user *charged; /* once a job keeps it */
};

/* The way to one client. A transport's own channel begins with this. */
struct channel {
    const struct server_transport *transport;
    uint64_t received, sent; /* messages, by channel_accepts and channel_send */
};

struct server_transport {
    /* The next message, with one reference. After NULL the next one to come wakes the loop,
     * unless `lazily` let the transport leave a system call until the loop has polled. */
    struct message *(*receive)(bool lazily);
    void (*release)(struct message *message);

    /* The way back to the sender of a client's first message; NULL if there is none. */
    struct channel *(*open)(const struct message *first, struct user *user);
    /* Whether a message, of any transport, came from the channel's other end. */
    bool (*came_by)(struct channel *channel, const struct message *message);
    /* Sends `replies` as one message and empties it. A failure ends the connection. */
    bool (*send)(struct channel *channel, msgpack_sbuffer *replies, struct failure *failure);
    /* Drops what it still holds for the client. */
    void (*close)(struct channel *channel);

    /* Makes `receive` find even the messages whose wake-up the loop has not polled for. */
    void (*rouse)(void);
    /* Waits a moment for the last replies to leave. Channels may still be closed after it. */
    void (*stop)(void);
};

void transports_rouse(void);
void transports_stop(void);

/* The transports take turns. Sending may swallow a wake-up, so the loop sleeps only if this has
 * returned NULL since. */
struct message *transports_receive(void);

/* Whether a message came by `*channel`, which it opens if that is NULL: a token belongs to the
 * first sender that uses it. */
bool channel_accepts(struct channel **channel, const struct message *message, struct user *user);

bool channel_send(struct channel *channel, msgpack_sbuffer *replies, struct failure *failure);

/* Takes a reference. The first counts the whole message against the user's inline memory. */
bool message_keep(struct message *message, struct user *user, struct failure *failure);
void message_unref(struct message *message);
