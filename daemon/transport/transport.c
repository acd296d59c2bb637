#include "daemon/transport/transport.h"

#include "daemon/transport/zeromq.h"

static const struct server_transport *const TRANSPORTS[] = {&ZEROMQ_TRANSPORT};
enum { TRANSPORT_COUNT = sizeof TRANSPORTS / sizeof(struct server_transport *) };

bool transports_start(int job_listener, struct failure *failure) {
    return zeromq_start(job_listener, failure);
}

void transports_stop(void) {
    for (unsigned i = 0; i < TRANSPORT_COUNT; i++)
        TRANSPORTS[i]->stop();
}

struct message *transports_receive(void) {
    static unsigned last;
    struct message *message = NULL;
    for (unsigned i = 0; !message && i < TRANSPORT_COUNT; i++)
        message = TRANSPORTS[++last % TRANSPORT_COUNT]->receive();
    return message;
}

bool channel_accepts(struct channel **channel, const struct message *message, struct user *user) {
    if (!*channel)
        *channel = message->transport->open(message, user);
    return *channel && (*channel)->transport->came_by(*channel, message);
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
