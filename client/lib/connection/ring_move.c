#include "client/lib/connection/ring_move.h"

#include "client/lib/connection/descriptor.h"
#include "client/lib/connection/outgoing.h"

#define RING_VARIABLE "GPUJOB_RING"

/* Making a ring costs about as much as this many messages lose on the socket. */
enum { BUSY_MESSAGES = 16 };
static const uint64_t BUSY_TIME = 1 * SECONDS;
static const uint64_t TIME_AFTER_LIMIT = 10 * SECONDS;

bool ring_move_choose(struct link *link, struct failure *failure) {
    static const char *const NAMES[] = {[GPUJOB_RING_DEFAULT] = "",
                                        [GPUJOB_RING_AUTO] = "auto",
                                        [GPUJOB_RING_NEVER] = "never",
                                        [GPUJOB_RING_ALWAYS] = "always"};
    if (link->options.ring > GPUJOB_RING_ALWAYS)
        return fail(failure, STATUS_INVALID, "the option `ring` is not a GPUJOB_RING_ constant");
    const char *name = link->options.ring ? NULL : secure_getenv(RING_VARIABLE);
    for (unsigned use = 0; name && use <= GPUJOB_RING_ALWAYS; use++)
        if (strcmp(name, NAMES[use]) == 0) {
            link->options.ring = use;
            return true;
        }
    return !name || fail(failure, STATUS_INVALID, RING_VARIABLE " must be auto, never or always");
}

static void ask(struct link *link) {
    link->ring_move.consider_at = UINT64_MAX;
    link->ring_move.request_id = outgoing_ask(link, (struct control){.verb = VERB_RING});
}

static void count_from(struct link *link, uint64_t time) {
    link->ring_move.counted_from = time;
    link->ring_move.consider_at = link->transport->sent + BUSY_MESSAGES;
}

bool ring_move_start(struct link *link) {
    link->ring_move = (struct ring_move){.consider_at = UINT64_MAX};
    if (link->options.ring == GPUJOB_RING_ALWAYS) {
        /* The first message must go by the socket, so let it be one without a job. */
        if (encode_token(&link->outgoing.message, link->token))
            outgoing_send(link);
        ask(link);
    } else if (link->options.ring != GPUJOB_RING_NEVER) {
        count_from(link, clock_read());
    }
    return link->ring_move.request_id;
}

void ring_move_if_busy(struct link *link) {
    if (link->transport->sent < link->ring_move.consider_at)
        return;
    uint64_t now = clock_read(), from = link->ring_move.counted_from;
    if (link->state == LINK_UP && now >= from && now - from < BUSY_TIME)
        ask(link);
    else
        count_from(link, MAX(now, from));
}

void ring_move_finish(struct link *link, const struct control *response, int *descriptor) {
    if (response->failure.status == STATUS_LIMIT)
        count_from(link, clock_read() + TIME_AFTER_LIMIT);
    struct job_transport *ring = *descriptor < 0 ? NULL : ring_open(link->transport, descriptor);
    if (ring) {
        link->transport = ring;
        descriptor_add(link, ring->bell);
        link->changed = true; /* a thread that is blocked must watch the bell too */
    }
}
