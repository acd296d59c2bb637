#include "client/lib/flight.h"

#include <utlist.h>

#include "client/lib/result.h"
#include "client/lib/sockets.h"

static const gpujob_result FAILURE_WITHOUT_MEMORY = {
    .status = GPUJOB_SYSTEM_ERROR,
    .effect = GPUJOB_MAY_HAVE_RUN,
    .message = "the job failed, and there was no memory left to keep the reason",
};

static void unlist(struct flights *flights, struct write *write) {
    if (write->state == WRITE_CLAIMED)
        claims_remove(&flights->claims, &write->node);
    else if (write->state == WRITE_SPOILT)
        spoilage_remove(&flights->spoilage, &write->node);
    write->state = WRITE_UNLISTED;
}

static void set_write(struct flight *flight, int which, const gpujob_array *array) {
    struct write *write = &flight->writes[which];
    bool has_bytes = array->place >= GPUJOB_PLAIN && array->count;
    write->node.range = has_bytes ? array_range(array) : (struct wide_range){0};
    write->state = WRITE_UNLISTED;
    write->plain = has_bytes && array->place == GPUJOB_PLAIN ? array->data : NULL;
    flight->writes_buffer |= array->place == GPUJOB_SLICE;
}

struct flight *flight_new(gpujob *connection, enum flight_owner owner, const struct order *order,
                          struct failure *failure) {
    struct flight *flight = connection->flights.spare;
    if (flight)
        connection->flights.spare = flight->next;
    else if (!(flight = malloc(sizeof *flight)))
        return fail_with_errno(failure, "cannot keep track of another job"), NULL;
    const struct recipe *recipe = &order->recipe;
    /* Field by field, since gcc's memset of this size is a slow string instruction. */
    flight->next = NULL;
    flight->owner = owner;
    flight->tag = flight->refused_in = 0;
    flight->writes_buffer = flight->doubtful = flight->done = false;
    flight->failure = NULL;
    flight->is_atomic = recipe->kind == KIND_ATOMIC;
    flight->recallable = flight->is_atomic && !(recipe->flags & FLAG_RELAXED) &&
                         order->arrays[ROLE_FETCH].place == GPUJOB_ABSENT &&
                         array_is_named(&order->arrays[ROLE_OUTPUT]);
    set_write(flight, 0, &order->arrays[ROLE_OUTPUT]);
    set_write(flight, 1, &order->arrays[second_written_role(recipe)]);
    return flight;
}

struct inquiry {
    struct claims *claims;
    const struct order *order;
    unsigned plain_roles;
};

static bool is_unclaimed(const gpujob *connection, const void *subject) {
    const struct inquiry *inquiry = subject;
    (void)connection;
    for (unsigned roles = inquiry->plain_roles; roles;) {
        const gpujob_array *array = &inquiry->order->arrays[take_role(&roles)];
        if (claims_overlap(inquiry->claims, array->data, array_bytes(array)))
            return false;
    }
    return true;
}

bool flight_claim(gpujob *connection, struct wait *wait, struct flight *flight,
                  const struct order *order, const struct draft *draft, struct failure *failure) {
    struct flights *flights = &connection->flights;
    struct inquiry inquiry = {&flights->claims, order, draft->plain_roles};
    if ((draft->aliases_buffer && !flights_await_all(connection, wait, failure)) ||
        !wait_until(connection, wait, is_unclaimed, &inquiry, failure))
        return false;
    for (struct write *write = flight->writes; write < flight->writes + FLIGHT_WRITES; write++) {
        if (write->plain) {
            claims_add(&flights->claims, &write->node);
            write->state = WRITE_CLAIMED;
        }
    }
    return true;
}

void flight_disclaim(gpujob *connection, struct flight *flight) {
    for (int which = 0; which < FLIGHT_WRITES; which++) {
        unlist(&connection->flights, &flight->writes[which]);
        flight->writes[which].plain = NULL;
    }
}

static void forget_failure(struct flight *flight) {
    if (flight->failure && flight->failure != &FAILURE_WITHOUT_MEMORY)
        free((void *)flight->failure);
    flight->failure = NULL;
}

void flight_note_failure(struct flight *flight, const gpujob_result *failure) {
    gpujob_result *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *failure;
    forget_failure(flight);
    flight->failure = copy ? copy : &FAILURE_WITHOUT_MEMORY;
}

static void finish(gpujob *connection, struct flight *flight) {
    struct flights *flights = &connection->flights;
    flight->done = true;
    connection->waiters.changed = true;
    if (flight->owner == OWNER_NONE) {
        flight_discard(connection, flight);
    } else if (flight->owner == OWNER_QUEUE) {
        *(flights->first_finished ? &flights->last_finished->next : &flights->first_finished) =
            flight;
        flights->last_finished = flight;
    }
}

void flight_succeed(gpujob *connection, struct flight *flight, struct tallies tallies) {
    flight_disclaim(connection, flight);
    forget_failure(flight);
    flight->tallies = tallies;
    finish(connection, flight);
}

/* A daemon that failed the job itself keeps track of what that spoilt in its buffers. */
static void spoil_outputs(struct flights *flights, struct flight *flight) {
    bool passed_over = flight->is_atomic && flight->failure->status == GPUJOB_INPUT_FAILED;
    for (struct write *write = flight->writes; write < flight->writes + FLIGHT_WRITES; write++) {
        if (write->state == WRITE_SPOILT || range_is_empty(write->node.range) ||
            (flight->refused_in && !write->plain))
            continue;
        write->state = WRITE_SPOILT;
        spoilage_add(&flights->spoilage, &write->node, passed_over && write == flight->writes);
    }
}

void flight_fail(gpujob *connection, struct flight *flight, const gpujob_result *failure) {
    flight_note_failure(flight, failure);
    for (int which = 0; which < FLIGHT_WRITES; which++)
        unlist(&connection->flights, &flight->writes[which]);
    if (flight->owner == OWNER_QUEUE)
        spoil_outputs(&connection->flights, flight);
    finish(connection, flight);
}

static void take_over(struct flights *flights, struct flight *flight) {
    flight->refused_in = 0;
    if (flight->failure)
        spoil_outputs(flights, flight);
}

static void take_over_held(struct flights *flights, const struct range_node *held) {
    if (!held)
        return;
    take_over(flights, held->owner);
    take_over_held(flights, held->children[0]);
    take_over_held(flights, held->children[1]);
}

void flights_take_over_spoilage(gpujob *connection) {
    struct flights *flights = &connection->flights;
    for (struct flight *flight = flights->first_finished; flight; flight = flight->next)
        take_over(flights, flight);
    take_over_held(flights, flights->held);
}

void flight_discard(gpujob *connection, struct flight *flight) {
    if (flight->refused_in == connection->link.epoch && flight->writes_buffer)
        sockets_send_note(connection, NOTE_KNOWN, flight->id);
    connection->waiters.changed |= !flight->done;
    flight_disclaim(connection, flight);
    forget_failure(flight);
    LL_PREPEND(connection->flights.spare, flight);
}

void flight_collect(gpujob *connection, struct flight *flight, gpujob_result *result) {
    if (flight->failure) {
        *result = *flight->failure;
    } else {
        memset(result, 0, offsetof(gpujob_result, clamped));
        result->clamped = flight->tallies.clamped;
        result->flushed = flight->tallies.flushed;
        result->left_out = flight->tallies.left_out;
    }
    result->tag = flight->tag;
    if (flight->failure && flight->owner == OWNER_QUEUE && connection->options.hold_failures) {
        flight->held = (struct range_node){.range = range_of_key(flight->tag), .owner = flight};
        ranges_add(&connection->flights.held, &flight->held);
    } else {
        flight_discard(connection, flight);
    }
}

void flights_acknowledge(gpujob *connection, uint64_t tag) {
    struct range_node **set = &connection->flights.held;
    for (struct range_node *held; (held = ranges_find(*set, range_of_key(tag)));) {
        ranges_remove(set, held);
        flight_discard(connection, held->owner);
    }
}

struct flight *flights_dequeue(gpujob *connection) {
    struct flight *flight = connection->flights.first_finished;
    if (flight)
        connection->flights.first_finished = flight->next;
    return flight;
}

void flights_clear(gpujob *connection) {
    struct flights *flights = &connection->flights;
    struct flight *flight;
    claims_clear(&flights->claims);
    flights->spoilage = (struct spoilage){0};
    while ((flight = flights_dequeue(connection)))
        flight_discard(connection, flight);
    while (flights->held)
        flights_acknowledge(connection, (uint64_t)flights->held->range.begin);
    while ((flight = flights->spare)) {
        flights->spare = flight->next;
        free(flight);
    }
}
