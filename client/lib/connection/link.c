#include "client/lib/connection/link.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "client/lib/base/received.h"
#include "client/lib/connection/descriptor.h"
#include "client/lib/connection/dial.h"
#include "client/lib/connection/outgoing.h"
#include "client/lib/connection/replies.h"
#include "client/lib/connection/ring_move.h"

static const uint64_t CHECK_PERIOD = 500 * MICROSECONDS; /* far less than any restart takes */
static const uint64_t FADING_TIME = 100 * MILLISECONDS;
static const uint64_t REDIAL_PERIOD = 20 * MILLISECONDS;
static const uint64_t RESTART_PATIENCE = 2 * SECONDS;
static const uint64_t DOUBT_PATIENCE = 5 * SECONDS;

static void enter(struct link *link, enum link_state state, uint64_t alarm) {
    link->state = state;
    link->alarm = alarm;
    link->changed = true;
}

static void close_control(struct link *link) {
    descriptor_remove(link, link_bell(link));
    descriptor_remove(link, link->control);
    close_descriptor(&link->control);
}

static void close_sockets(struct link *link) {
    close_control(link);
    descriptor_remove(link, link_signal(link));
    if (link->transport)
        link->transport->calls->close(link->transport);
    link->transport = NULL;
    link->outgoing.message.size = link->outgoing.due = 0;
}

/* ---- Coming up ---- */

/* Jobs in doubt are worth waiting for as long as there are signs of a daemon. A first connection
 * is not: its caller wants to hear at once that there is none. */
static bool is_worth_redialling(struct link *link, uint64_t now) {
    enum status status = link->failure.status;
    if (link->replies.doubtful) {
        int timeout_ms = link->options.timeout_ms;
        if (status != STATUS_NO_DAEMON)
            link->give_up_at = now + DOUBT_PATIENCE;
        return now < link->give_up_at &&
               (timeout_ms < 0 || now < link->ended_at + timeout_ms * MILLISECONDS);
    }
    bool restarting = link->ended_at && (status == STATUS_NO_DAEMON || status == STATUS_RECOVERING);
    return now < link->give_up_at && (restarting || status == STATUS_DISCONNECTED);
}

/* For the reason in link.failure. */
static void end_attempt(struct link *link) {
    uint64_t now = clock_read();
    close_sockets(link);
    if (is_worth_redialling(link, now)) {
        enter(link, LINK_DIALLING, now + REDIAL_PERIOD);
    } else {
        replies_resolve_doubts(link, NULL);
        enter(link, LINK_DOWN, NEVER);
    }
}

static bool open_sockets(struct link *link) {
    link->control = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (link->control < 0)
        return fail_with_errno(&link->failure, "cannot open a socket to gpujobd");
    descriptor_add(link, link->control);
    if (!dial(link->control, link->endpoint, &link->failure))
        return false;
    outgoing_ask(link, (struct control){.verb = VERB_HELLO, .version = PROTOCOL_VERSION});
    enter(link, LINK_GREETING, NEVER);
    link->transport = zeromq_open(link->control, &link->failure);
    descriptor_add(link, link_signal(link));
    return link->transport;
}

void link_dial(struct link *link) {
    if (!open_sockets(link))
        end_attempt(link);
}

static void finish_greeting(struct link *link) {
    if (link->replies.doubtful) {
        struct control request = {.verb = VERB_RECALL};
        memcpy(request.token, link->lost_token, TOKEN_SIZE);
        outgoing_ask(link, request);
    }
    enter(link, link->replies.doubtful ? LINK_RECALLING : LINK_UP, NEVER);
}

static void take_welcome(struct link *link, const struct control *response) {
    link->failure = response->failure;
    if (link->failure.status ||
        !link->transport->calls->start(link->transport, link->endpoint, &link->failure)) {
        end_attempt(link);
        return;
    }
    link->welcome = response->welcome;
    memcpy(link->token, response->token, TOKEN_SIZE);
    if (!ring_move_start(link))
        finish_greeting(link);
}

static void take_recollection(struct link *link, const struct control *response, int memfd) {
    if (response->failure.status == STATUS_RECOVERING) {
        link->failure = response->failure;
        end_attempt(link);
        return;
    }
    struct failure ignored;
    struct bytes applied = {0};
    void *data = response->failure.status ? NULL : read_memfd(memfd, &applied.size, &ignored);
    applied.data = data;
    replies_resolve_doubts(link, data ? &applied : NULL);
    free(data);
    enter(link, LINK_UP, NEVER);
}

/* ---- Requests ---- */

static void finish_request(struct link *link, struct link_request *request, int descriptor) {
    request->descriptor = descriptor;
    request->epoch = link->epoch;
    request->answered = link->changed = true;
}

/* The request then owns the descriptor. */
static void answer_request(struct link *link, const struct control *response, int *descriptor) {
    struct link_request *request;
    LL_SEARCH_SCALAR(link->requests, request, message.id, response->id);
    if (request && !request->answered) {
        request->message = *response;
        finish_request(link, request, *descriptor);
        *descriptor = -1;
    } else if (response->buffer && *descriptor < 0) { /* its caller stopped waiting */
        outgoing_add_note(link, NOTE_FREE, response->buffer);
    }
}

static void fail_requests(struct link *link, const struct failure *why) {
    for (struct link_request *request = link->requests; request; request = request->next) {
        if (request->answered)
            continue;
        request->message.failure = *why;
        request->message.failure.effect = EFFECT_MAY_HAVE_RUN;
        finish_request(link, request, -1);
    }
}

/* ---- Going down ---- */

/* The daemon's last replies may still be on their way, with no sign of their end. */
static void lose(struct link *link, const struct failure *why) {
    link->failure = *why;
    if (link->state != LINK_UP) {
        end_attempt(link);
        return;
    }
    close_control(link);
    fail_requests(link, why);
    link->epoch++;
    link->ended_at = clock_read();
    memcpy(link->lost_token, link->token, TOKEN_SIZE);
    enter(link, LINK_FADING, link->ended_at + FADING_TIME);
}

static void finish_fading(struct link *link) {
    close_sockets(link);
    replies_lose(link, &link->failure);
    link->give_up_at = clock_read() + (link->replies.doubtful ? DOUBT_PATIENCE : RESTART_PATIENCE);
    enter(link, LINK_DOWN, NEVER);
    if (link->replies.doubtful)
        link_dial(link);
}

static void lose_to_garbage(struct link *link) {
    struct failure why;
    fail(&why, STATUS_PROTOCOL_ERROR, "gpujobd sent a message that this library cannot read");
    if (link->state != LINK_FADING)
        lose(link, &why);
}

/* ---- What comes in ---- */

static bool take_response(struct link *link) {
    struct control response;
    struct failure why;
    CLOSED_ON_RETURN int descriptor = -1;
    int error = control_receive(link->control, &response, &descriptor);
    if (error == -EAGAIN)
        return false;
    link->silent_since = 0;
    if (error == -EBADMSG) {
        lose_to_garbage(link);
    } else if (error || (!response.id && !response.failure.status)) {
        fail(&why, STATUS_DISCONNECTED, "gpujobd closed the connection: it stopped or restarted");
        lose(link, &why);
    } else if (!response.id) {
        lose(link, &response.failure);
    } else if (response.id == link->ring_move.request_id) {
        ring_move_finish(link, &response, &descriptor);
        if (link->state == LINK_GREETING)
            finish_greeting(link);
    } else if (link->state == LINK_GREETING) {
        take_welcome(link, &response);
    } else if (link->state == LINK_RECALLING) {
        take_recollection(link, &response, descriptor);
    } else {
        answer_request(link, &response, &descriptor);
    }
    return true;
}

static bool take_replies(struct link *link) {
    struct bytes message;
    if (!link->transport || !link->transport->calls->receive(link->transport, &message))
        return false;
    if (!replies_take(link, message))
        lose_to_garbage(link);
    /* A daemon that leaves a job in doubt is about to restart; the alarm is in case it does not. */
    if (link->replies.doubtful && link->state == LINK_UP && link->alarm == NEVER)
        enter(link, LINK_UP, clock_read() + DOUBT_PATIENCE);
    return true;
}

void link_arm(struct link *link) {
    while (link->transport && !link->transport->calls->arm(link->transport))
        take_replies(link);
}

static void rearm(struct link *link) {
    if (link->waiters.watched || link->descriptor.epoll >= 0)
        link_arm(link);
}

bool link_receive(struct link *link) {
    bool received = take_replies(link);
    rearm(link);
    return received;
}

static void heed(struct link *link, int descriptor) {
    if (link->transport && link->transport->calls->heed)
        link->transport->calls->heed(link->transport, descriptor);
}

void link_heed(struct link *link, int descriptor) {
    heed(link, descriptor);
    link_receive(link);
}

void link_flush(struct link *link) {
    if (link->outgoing.due) {
        outgoing_send(link);
        ring_move_if_busy(link);
    }
    rearm(link);
}

/* A daemon that lives keeps deadlines itself, and only it knows what became of a job. So jobs time
 * out here only while it gives no sign of life, as when it is stopped. */
static void keep_deadlines(struct link *link, uint64_t now) {
    uint64_t grace = CANCEL_GRACE_MS * MILLISECONDS;
    if (!replies_find_overdue(link, now, link->silent_since && now >= link->silent_since + grace))
        return;
    if (!link->silent_since && link->state == LINK_UP)
        outgoing_ask(link, (struct control){.verb = VERB_STATUS});
    link->silent_since = link->silent_since ? link->silent_since : now;
    link->replies.alarm = link->silent_since + grace;
}

void link_attend(struct link *link) {
    while (link->control >= 0 && take_response(link))
        continue;
    if (transport_is_ring(link->transport)) {
        heed(link, link->transport->signal);
        heed(link, link->transport->bell);
    }
    while (take_replies(link))
        continue;
    link->checked_at = clock_read();
    if (link->checked_at >= link->replies.alarm)
        keep_deadlines(link, link->checked_at);
    bool due = link->checked_at >= link->alarm;
    bool all_answered = link->replies.count == link->replies.doubtful;
    if (link->state == LINK_FADING && (due || all_answered)) {
        finish_fading(link);
    } else if (link->state == LINK_DIALLING && due) {
        link_dial(link);
    } else if (link->state == LINK_UP && due) {
        replies_resolve_doubts(link, NULL);
        enter(link, LINK_UP, NEVER);
    }
    link_flush(link);
}

void link_check(struct link *link) {
    if (clock_read() - link->checked_at > CHECK_PERIOD)
        link_attend(link);
}

/* ---- The start and the end ---- */

/* Leaves the link down, with patience for the next attempt. */
static void reset(struct link *link) {
    link->epoch++;
    link->requests = NULL;
    link->give_up_at = clock_read() + RESTART_PATIENCE;
    enter(link, LINK_DOWN, NEVER);
}

static void start_waiters(struct link *link) {
    pthread_mutex_init(&link->mutex, NULL);
    link->contenders = 0;
    link->waiters = (struct link_waiters){.news = PTHREAD_COND_INITIALIZER,
                                          .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                          .spin_time = LONGEST_SPIN};
}

bool link_init(struct link *link, const gpujob_options *options, struct failure *failure) {
    link->options = *options;
    link->control = -1;
    link->replies.alarm = NEVER;
    link->descriptor = NO_DESCRIPTOR;
    reset(link);
    start_waiters(link);
    return link->waiters.wake >= 0 ? dial_choose(link->endpoint, options->endpoint, failure) &&
                                         ring_move_choose(link, failure)
                                   : fail_with_errno(failure, "cannot make a connection");
}

static void end(struct link *link, const char *reason) {
    struct failure why;
    fail(&why, STATUS_DISCONNECTED, "%s", reason);
    descriptor_close(link); /* first, since a child shares the parent's epoll set */
    close_sockets(link);
    reset(link);
    replies_lose(link, &why);
    replies_resolve_doubts(link, NULL);
}

void link_close(struct link *link) {
    end(link, "the connection is closed");
    link->closed = true;
}

void link_disown(struct link *link) {
    close_descriptor(&link->waiters.wake);
    start_waiters(link);
    if (link->transport)
        link->transport->calls->disown(link->transport);
    link->transport = NULL;
    end(link, "the job belongs to the process that forked this one");
    link->forks++;
}

void link_destroy(struct link *link) {
    msgpack_sbuffer_destroy(&link->outgoing.message);
    close_descriptor(&link->waiters.wake);
    pthread_cond_destroy(&link->waiters.news);
    pthread_mutex_destroy(&link->mutex);
    free(link->replies.slots);
}
