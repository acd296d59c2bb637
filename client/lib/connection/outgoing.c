#include "client/lib/connection/outgoing.h"

/* Past either, a message leaves, so that the daemon starts on it while the next is made. */
enum { USUAL_MESSAGE = 64 << 10, USUAL_ENTRIES = 128 };

static bool make_room(struct link *link, uint64_t bytes) {
    msgpack_sbuffer *message = &link->outgoing.message;
    if (link->outgoing.due >= USUAL_ENTRIES ||
        message->size + bytes > MIN(USUAL_MESSAGE, link->welcome.message_limit))
        outgoing_send(link);
    return message->size || encode_token(message, link->token);
}

bool outgoing_add_job(struct link *link, const struct job *job, uint64_t inline_bytes) {
    bool added =
        make_room(link, inline_bytes + JOB_OVERHEAD) && encode_job(&link->outgoing.message, job);
    link->outgoing.due += added;
    return added;
}

void outgoing_add_note(struct link *link, enum note note, uint64_t subject) {
    if (link->state == LINK_UP && make_room(link, JOB_OVERHEAD) &&
        encode_note(&link->outgoing.message, note, subject))
        link->outgoing.due += note != NOTE_KNOWN;
}

void outgoing_send(struct link *link) {
    struct bytes message = {link->outgoing.message.data, link->outgoing.message.size};
    /* On failure the link ends as it does at any loss, which answers the jobs in this message. */
    if (message.size && !link->transport->calls->send(link->transport, message) &&
        link->control >= 0)
        shutdown(link->control, SHUT_RDWR);
    link->outgoing.message.size = link->outgoing.due = 0;
}

uint64_t outgoing_ask(struct link *link, struct control request) {
    request.id = ++link->last_request_id;
    control_send(link->control, &request, -1);
    return request.id;
}
