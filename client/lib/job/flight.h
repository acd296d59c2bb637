/* A flight is a job from its submission until its result is collected. Flights are reused, so a job
 * that succeeds costs no allocation.
 *
 * The daemon orders jobs on buffers, but never sees a plain address. So the plain memory that a
 * flight will write is a pending write, which later jobs wait for. What a submitted job failed to
 * write, plain or not, fails its readers until the caller has collected the failure, or has
 * acknowledged one that is held. */
#pragma once

#include "client/lib/connection/replies.h"
#include "client/lib/job/checked_job.h"
#include "client/lib/job/pending_writes.h"
#include "proto/failed_writes.h"

struct flight {
    struct sent_job sent;       /* first, so that an answered job can find its flight */
    struct flight *prev, *next; /* in one of the lists */
    uint64_t tag;
    bool queued; /* its result is for gpujob_wait, and not for a thread that awaits this flight */
    bool is_atomic, done;
    struct flight_write {
        struct range_node node;
        bool pending;
        bool overwrites; /* the old contents do not matter */
    } writes[REPLY_ARRAYS];
    struct range_node held;
};

/* In the set of failed writes a job is its flight's address. Its sequence number is its id, or for
 * one that was never sent the last id before it; this is that of a job that is yet to be sent. */
#define PRESENT (NEVER - 1)

/* A connection's. */
struct flights {
    struct link *link;
    struct flight *flying;  /* sent and not settled, in the order sent */
    struct flight *results; /* queued and done, oldest first */
    struct flight *spare;
    struct range_node *held; /* collected failures that wait to be acknowledged, by tag */
    struct failed_writes failed;
    struct pending_writes pending;
};

/* ---- On the way down ---- */

struct flight *flight_new(struct flights *flights, const struct checked_job *job, uint64_t tag,
                          bool queued, struct failure *failure);

/* Waits for the earlier jobs that write the job's plain memory, and makes its own writes pending.
 */
bool flight_take_turn(struct flights *flights, struct wait *wait, struct flight *flight,
                      const struct checked_job *job, struct failure *failure);

/* For a job that is about to run. Fails if it reads what an earlier one failed to write. */
bool flight_check_inputs(struct flights *flights, const struct flight *flight,
                         const struct checked_job *job, struct failure *failure);

/* ---- On the way up ---- */

/* Ends the flights that the link has answered. Call it before looking at any flight or list. */
void flights_settle(struct flights *flights);

/* Ends a flight that was not sent. */
void flight_end(struct flights *flights, struct flight *flight, const gpujob_result *result);

/* Waits until every job that was sent has its result. */
bool flights_await_all(struct flights *flights, struct wait *wait, struct failure *failure);

/* Gives the result of a flight that is done, and discards or holds the flight. On success only the
 * head of `result` is written. */
void flight_collect(struct flights *flights, struct flight *flight, gpujob_result *result);

/* Both are for a flight in no list. A held one stays until its tag is acknowledged. */
void flight_hold(struct flights *flights, struct flight *flight);
void flight_discard(struct flights *flights, struct flight *flight);

/* Discards the held flights that have this tag. */
void flights_acknowledge(struct flights *flights, uint64_t tag);

/* For addresses that are unmapped, so that no failure passes to what is mapped there next. */
void flights_forget_memory(struct flights *flights, struct wide_range range);

/* Once the link has answered every job: drops all results and all that is known of memory. */
void flights_clear(struct flights *flights);
