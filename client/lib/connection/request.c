#include "client/lib/connection/request.h"

#include <errno.h>
#include <utlist.h>

static bool is_up_or_down(void *subject) {
    const struct link *link = subject;
    return link->state == LINK_UP || link->state == LINK_DOWN;
}

bool link_require(struct link *link, struct wait *wait, struct failure *failure) {
    if (link->state == LINK_UP)
        return true;
    if (link->closed)
        return fail(failure, STATUS_INVALID, "the connection is closed");
    if (link->state == LINK_FADING && !wait_until(link, wait, is_up_or_down, link, failure))
        return false;
    if (link->state == LINK_DOWN)
        link_dial(link);
    if (!wait_until(link, wait, is_up_or_down, link, failure))
        return false;
    if (link->state == LINK_UP)
        return true;
    *failure = link->failure;
    failure->effect = EFFECT_DID_NOT_RUN;
    return false;
}

static bool send_request(struct link *link, struct wait *wait, struct link_request *request,
                         struct failure *failure) {
    link_check(link);
    while (link_require(link, wait, failure)) {
        if (request->epoch && request->epoch != link->epoch)
            return fail(failure, STATUS_DISCONNECTED, "gpujobd restarted");
        request->message.id = ++link->last_request_id;
        errno = -control_send(link->control, &request->message, request->descriptor);
        if (!errno)
            return true;
        if (errno != EAGAIN && errno != EPIPE && errno != ECONNRESET)
            return fail_with_errno(failure, "cannot send a request to gpujobd");
        if (!wait_a_moment(link, wait, failure))
            return false;
    }
    return false;
}

static bool is_answered(void *request) { return ((const struct link_request *)request)->answered; }

bool request_make(struct link *link, struct wait *wait, struct link_request *request,
                  struct failure *failure) {
    bool sent = send_request(link, wait, request, failure);
    request->descriptor = -1;
    if (!sent)
        return false;
    LL_PREPEND(link->requests, request);
    bool answered = wait_until(link, wait, is_answered, request, failure);
    if (link->requests) /* a fork empties the list */
        LL_DELETE(link->requests, request);
    if (!answered && !request->answered) {
        failure->effect = EFFECT_MAY_HAVE_RUN;
        return false;
    }
    *failure = request->message.failure;
    return !failure->status;
}
