#include "client/lib/job/send.h"

#include <utlist.h>

#include "client/lib/base/result.h"
#include "client/lib/connection/outgoing.h"

bool fits_inline(const struct link *link, const struct checked_job *job) {
    uint64_t bytes = job_plain_bytes(job);
    FOR_EACH_ROLE (role, bytes > INLINE_LIMIT ? job->plain_roles : 0)
        if (role_bytes(job, (int)role) > INLINE_LIMIT)
            return false;
    return !job->aliases_buffer && !job->stored_roles && bytes <= link->welcome.credit_bytes &&
           bytes + JOB_OVERHEAD <= link->welcome.message_limit;
}

struct credit_query {
    const struct link *link;
    uint64_t bytes;
};

/* A link that is lost meanwhile ends the wait too. */
static bool has_credit(void *subject) {
    const struct credit_query *query = subject;
    return query->link->state != LINK_UP || replies_have_credit(query->link, query->bytes);
}

/* False where the link is not up, or a buffer has no number on it. */
static bool number_buffers(const struct link *link, struct checked_job *job) {
    FOR_EACH_ROLE (role, job->slice_roles) {
        if (job->buffers[role]->epoch != link->epoch)
            return false;
        job->wire.operands[role].buffer = job->buffers[role]->number;
    }
    return link->state == LINK_UP;
}

static bool make_ready(struct link *link, const struct checked_job *job, struct failure *failure) {
    struct wait wait = usual_wait(link);
    wait.expires = job->expires;
    bool ready = link_require(link, &wait, failure);
    FOR_EACH_ROLE (role, job->slice_roles)
        ready = ready && buffer_restore(job->buffers[role], &wait, failure);
    if (!ready)
        failure->effect = EFFECT_DID_NOT_RUN;
    return ready;
}

bool flight_send(struct flights *flights, struct wait *wait, struct flight *flight,
                 struct checked_job *job, struct failure *failure) {
    struct link *link = flights->link;
    struct credit_query query = {link, job_plain_bytes(job)};
    for (;;) {
        if (!wait_until(link, wait, has_credit, &query, failure))
            return false;
        if (number_buffers(link, job))
            break;
        if (!make_ready(link, job, failure))
            return false;
    }
    uint64_t now = job->expires ? clock_read() : 0;
    job->wire.timeout_us = now ? 1 + (job->expires - MIN(job->expires, now)) / MICROSECONDS : 0;
    if (!flight_check_inputs(flights, flight, job, failure) ||
        !replies_expect(link, &flight->sent, &job->wire, query.bytes, failure))
        return false;
    DL_APPEND(flights->flying, flight);
    return true;
}

struct done_query {
    struct flights *flights;
    const struct flight *flight;
};

static bool is_done(void *subject) {
    const struct done_query *query = subject;
    flights_settle(query->flights);
    return query->flight->done;
}

/* Of a job that writes only plain memory nothing can show, once the library lets go of it. For any
 * other, the daemon's answer to the cancel is worth a short wait. */
static void give_up(struct flights *flights, struct wait *wait, struct flight *flight,
                    struct failure *why) {
    struct link *link = flights->link;
    struct wait grace = {.timeout_ms = flight->sent.writes_buffer ? CANCEL_GRACE_MS : 0,
                         .deadline = wait->grace_ends,
                         .deaf = true};
    struct done_query query = {flights, flight};
    struct failure ignored;
    if (!is_done(&query))
        outgoing_add_note(link, NOTE_CANCEL, flight->sent.id);
    if (!wait_until(link, &grace, is_done, &query, &ignored)) {
        replies_abandon(link, &flight->sent, why);
        link_flush(link);
        flights_settle(flights);
    } else if (flight->sent.failure && flight->sent.failure->status == GPUJOB_CANCELLED) {
        why->stage = STAGE_NONE;
        why->effect = (uint8_t)flight->sent.failure->effect;
        gpujob_result result = result_of_failure(why);
        result_keep(&flight->sent.failure, &result);
    }
    wait->grace_ends = grace.deadline;
}

void flight_await(struct flights *flights, struct wait *wait, struct flight *flight,
                  gpujob_result *result) {
    struct failure why;
    wait->expires = 0; /* from here on the link and the daemon keep the job's deadline */
    if (!wait_until(flights->link, wait, is_done, &(struct done_query){flights, flight}, &why))
        give_up(flights, wait, flight, &why);
    flight_collect(flights, flight, result);
}

void flights_cancel(struct flights *flights, uint64_t tag) {
    flights_settle(flights);
    for (const struct flight *flight = flights->flying; flight; flight = flight->next)
        if (flight->queued && flight->tag == tag)
            outgoing_add_note(flights->link, NOTE_CANCEL, flight->sent.id);
    link_flush(flights->link);
}
