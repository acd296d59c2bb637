/* Sending a connection's jobs in the order made, and collecting their results. Any thread may wait;
 * one at a time sends, and one at a time collects, for all of them. */
#pragma once

#include "submission.h"

/* The connection, kept open until the variable's scope ends; or NULL. */
struct connection *connection_use(void *connection);
void connection_end_use(struct connection **connection);
#define IN_USE __attribute__((cleanup(connection_end_use)))

/* Does not wait for the jobs in flight. */
void connection_close(struct connection *connection);

/* The rest take a connection that is in use. */

/* Queues a plan whose jobs are bound and direct. */
struct submission *queue_add(struct connection *connection, struct call_plan *plan);
bool queue_is_full(const struct connection *connection);

/* Sends the queue. Jobs that find no credit within the connection's timeout fail. */
bool queue_flush(struct connection *connection);

/* Sends and collects for a moment, or until there is a result. */
bool queue_advance(struct connection *connection, double deadline);

/* True also when the deadline has passed first. */
bool queue_await(struct connection *connection, const struct submission *submission,
                 double deadline);

/* Waits for every submission up to this number. Each result starts the connection's timeout anew.
 */
bool queue_drain(struct connection *connection, uint64_t number, double deadline);
