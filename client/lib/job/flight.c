#include "client/lib/job/flight.h"

#include <utlist.h>

#include "client/lib/base/result.h"

static void set_write(struct flight *flight, int which, const struct checked_job *job, int role) {
    struct flight_write *write = &flight->writes[which];
    write->node.range = job_range(job, role);
    write->pending = false;
    write->overwrites = !role_is_read(&job->wire.recipe, role);
    uint64_t bytes =
        role_is_plain(job, role) && !role_is_stored(job, role) ? role_bytes(job, role) : 0;
    flight->sent.arrays[which] =
        (struct reply_array){bytes ? (void *)job->wire.operands[role].data : NULL, bytes};
    flight->sent.writes_buffer |= job->slice_roles >> role & 1;
}

struct flight *flight_new(struct flights *flights, const struct checked_job *job, uint64_t tag,
                          bool queued, struct failure *failure) {
    struct flight *flight = flights->spare;
    if (flight)
        flights->spare = flight->next;
    else if (!(flight = malloc(sizeof *flight)))
        return fail_with_errno(failure, "cannot keep track of another job"), NULL;
    const struct recipe *recipe = &job->wire.recipe;
    /* Field by field, since gcc's memset of this size is a slow string instruction. */
    flight->tag = tag;
    flight->queued = queued;
    flight->is_atomic = recipe->kind == KIND_ATOMIC;
    flight->done = flight->sent.writes_buffer = false;
    flight->sent.failure = NULL;
    flight->sent.recallable = flight->is_atomic && !(recipe->flags & FLAG_RELAXED) &&
                              !job->wire.operands[ROLE_FETCH].place &&
                              role_is_named(job, ROLE_OUTPUT);
    set_write(flight, 0, job, ROLE_OUTPUT);
    set_write(flight, 1, job, role_is_written(recipe, ROLE_AUX) ? ROLE_AUX : ROLE_FETCH);
    return flight;
}

struct turn_query {
    struct flights *flights;
    const struct checked_job *job;
};

static bool has_turn(void *subject) {
    const struct turn_query *query = subject;
    flights_settle(query->flights);
    FOR_EACH_ROLE (role, query->job->plain_roles & ~query->job->stored_roles) {
        if (pending_writes_overlap(&query->flights->pending, query->job->wire.operands[role].data,
                                   role_bytes(query->job, (int)role)))
            return false;
    }
    return true;
}

bool flight_take_turn(struct flights *flights, struct wait *wait, struct flight *flight,
                      const struct checked_job *job, struct failure *failure) {
    if ((job->aliases_buffer && !flights_await_all(flights, wait, failure)) ||
        !wait_until(flights->link, wait, has_turn, &(struct turn_query){flights, job}, failure))
        return false;
    for (int which = 0; which < REPLY_ARRAYS; which++) {
        flight->writes[which].pending = flight->sent.arrays[which].data;
        if (flight->writes[which].pending)
            pending_writes_add(&flights->pending, &flight->writes[which].node);
    }
    return true;
}

/* A queued job's writes count from here, since its readers may be sent before its reply. Any other
 * job's count once it has succeeded. */
bool flight_check_inputs(struct flights *flights, const struct flight *flight,
                         const struct checked_job *job, struct failure *failure) {
    flights_settle(flights);
    if (!failed_writes_any(&flights->failed))
        return true;
    struct wide_range ranges[ROLE_END];
    for (int role = 0; role < ROLE_END; role++)
        ranges[role] = flight->queued || role_is_read(&job->wire.recipe, role)
                           ? job_range(job, role)
                           : (struct wide_range){0};
    return failed_writes_check(&flights->failed, &job->wire.recipe, ranges, PRESENT, failure);
}

static void lift_pending_writes(struct flights *flights, struct flight *flight) {
    for (int which = 0; which < REPLY_ARRAYS; which++) {
        if (flight->writes[which].pending)
            pending_writes_remove(&flights->pending, &flight->writes[which].node);
        flight->writes[which].pending = false;
    }
}

static struct memory_use use_of(struct wide_range range, uint64_t sequence) {
    return (struct memory_use){.bytes.range = range, .sequence = sequence};
}

static void overwrite(struct flights *flights, const struct flight *flight) {
    for (int which = 0; which < REPLY_ARRAYS; which++) {
        struct memory_use write = use_of(flight->writes[which].node.range, flight->sent.id);
        if (flight->writes[which].overwrites)
            failed_writes_overwrite(&flights->failed, &write);
    }
}

static bool writes_overlap(const struct flight *a, const struct flight *b) {
    for (int pair = 0; pair < REPLY_ARRAYS * REPLY_ARRAYS; pair++)
        if (ranges_overlap(a->writes[pair / REPLY_ARRAYS].node.range,
                           b->writes[pair % REPLY_ARRAYS].node.range))
            return true;
    return false;
}

/* `later` is the first of the flights that were sent after it. Each overwrites what it was to, or
 * fails in its turn, as all do when the daemon has gone. */
static void note_failed_writes(struct flights *flights, const struct flight *flight,
                               const struct flight *later) {
    enum status status = (enum status)flight->sent.failure->status;
    for (int which = 0; which < REPLY_ARRAYS; which++) {
        struct memory_use failed = use_of(flight->writes[which].node.range, flight->sent.id);
        failed.is_atomic_target = flight->is_atomic && which == 0;
        failed_writes_add(&flights->failed, &failed, (uintptr_t)flight, status);
    }
    if (!flight->sent.writes_buffer || status == STATUS_DISCONNECTED)
        return;
    for (; later; later = later->next)
        if (later->queued && writes_overlap(later, flight))
            overwrite(flights, later);
}

static void finish(struct flights *flights, struct flight *flight, const struct flight *later) {
    lift_pending_writes(flights, flight);
    flight->done = true;
    if (!flight->queued) {
        if (!flight->sent.failure && failed_writes_any(&flights->failed))
            overwrite(flights, flight);
        return;
    }
    if (flight->sent.failure)
        note_failed_writes(flights, flight, later);
    DL_APPEND(flights->results, flight);
    flights->link->has_results = true;
}

void flights_settle(struct flights *flights) {
    for (struct sent_job *sent; (sent = flights->link->replies.first_answered);) {
        flights->link->replies.first_answered = sent->next_answered;
        struct flight *flight = (struct flight *)sent, *later = flight->next;
        DL_DELETE(flights->flying, flight);
        finish(flights, flight, later);
    }
}

void flight_end(struct flights *flights, struct flight *flight, const gpujob_result *result) {
    flight->sent.id = flights->link->replies.last_id;
    flight->sent.tallies = (struct tallies){result->clamped, result->flushed, result->left_out};
    result_keep(&flight->sent.failure, result->status ? result : NULL);
    finish(flights, flight, NULL);
    flights->link->changed = true;
}

static bool none_is_flying(void *subject) {
    struct flights *flights = subject;
    flights_settle(flights);
    return !flights->flying;
}

bool flights_await_all(struct flights *flights, struct wait *wait, struct failure *failure) {
    return wait_until(flights->link, wait, none_is_flying, flights, failure);
}

void flight_discard(struct flights *flights, struct flight *flight) {
    if (!flight->done) {
        lift_pending_writes(flights, flight);
        flights->link->changed = true;
    } else if (flight->sent.failure) {
        failed_writes_know(&flights->failed, (uintptr_t)flight, 0);
        failed_writes_expire(&flights->failed, 0);
        result_keep(&flight->sent.failure, NULL);
    }
    LL_PREPEND(flights->spare, flight);
}

void flight_hold(struct flights *flights, struct flight *flight) {
    flight->held = (struct range_node){.range = range_of_key(flight->tag), .owner = flight};
    ranges_add(&flights->held, &flight->held);
}

void flight_collect(struct flights *flights, struct flight *flight, gpujob_result *result) {
    if (flight->sent.failure) {
        *result = *flight->sent.failure;
    } else {
        memset(result, 0, offsetof(gpujob_result, clamped));
        result->clamped = flight->sent.tallies.clamped;
        result->flushed = flight->sent.tallies.flushed;
        result->left_out = flight->sent.tallies.left_out;
    }
    result->tag = flight->tag;
    if (flight->queued) {
        DL_DELETE(flights->results, flight);
        flights->link->has_results = flights->results;
    }
    if (flight->sent.failure && flight->queued && flights->link->options.hold_failures)
        flight_hold(flights, flight);
    else
        flight_discard(flights, flight);
}

void flights_acknowledge(struct flights *flights, uint64_t tag) {
    for (struct range_node *held; (held = ranges_find(flights->held, range_of_key(tag)));) {
        ranges_remove(&flights->held, held);
        flight_discard(flights, held->owner);
    }
}

void flights_forget_memory(struct flights *flights, struct wide_range range) {
    struct memory_use gone = use_of(range, PRESENT);
    failed_writes_overwrite(&flights->failed, &gone);
    for (struct flight *flight = flights->flying; flight; flight = flight->next)
        for (int which = 0; which < REPLY_ARRAYS; which++)
            if (!flight->writes[which].pending &&
                range_covers(range, flight->writes[which].node.range))
                flight->writes[which].node.range = (struct wide_range){0};
}

void flights_clear(struct flights *flights) {
    gpujob_result dropped;
    flights_settle(flights);
    while (flights->results)
        flight_collect(flights, flights->results, &dropped);
    while (flights->held)
        flights_acknowledge(flights, (uint64_t)flights->held->range.begin);
    for (struct flight *flight; (flight = flights->spare); free(flight))
        flights->spare = flight->next;
    pending_writes_clear(&flights->pending);
    failed_writes_clear(&flights->failed);
}
