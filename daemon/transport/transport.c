#include "daemon/transport/transport.h"

#include "daemon/transport/ring.h"
#include "daemon/transport/zeromq.h"

static const struct server_transport *const TRANSPORTS[] = {&ZEROMQ_TRANSPORT, &RING_TRANSPORT};
enum { TRANSPORT_COUNT = sizeof TRANSPORTS / sizeof(struct server_transport *) };

void transports_rouse(void) {
    for (unsigned i = 0; i < TRANSPORT_COUNT; i++)
        TRANSPORTS[i]->rouse();
}

void transports_stop(void) {
    for (unsigned i = 0; i < TRANSPORT_COUNT; i++)
        TRANSPORTS[i]->stop();
}

struct message *transports_receive(void) {
    static unsigned last;
    struct message *message = NULL;
    for (unsigned i = 0; !message && i < TRANSPORT_COUNT; i++)
        message = TRANSPORTS[++last % TRANSPORT_COUNT]->receive(rings_are_active());
    return message;
}

bool channel_accepts(struct channel **channel, const struct message *message, struct user *user) {
    if (!*channel)
        *channel = message->transport->open(message, user);
    if (!*channel || !(*channel)->transport->came_by(*channel, message))
        return false;
    (*channel)->received++;
    return true;
}

bool channel_send(struct channel *channel, msgpack_sbuffer *replies, struct failure *failure) {
    channel->sent++;
    return channel->transport->send(channel, replies, failure);
}

bool message_keep(struct message *message, struct user *user, struct failure *failure) {
    if (!message->charged && !quota_take(user, LIMIT_INLINE, message->size, failure))
        return false;
    message->charged = user;
    message->references++;
    return true;
}

void message_unref(struct message *message) {
    if (--message->references)
        return;
    if (message->charged)
        quota_return(message->charged, LIMIT_INLINE, message->size);
    message->transport->release(message);
}
