/* Decides which jobs run when, and answers them when their launch has ended. A client's jobs start
 * in the order sent, each once no job that it conflicts with is in the way, or chained behind those
 * in their batch.
 *
 * A few small jobs on host memory run at once, on the loop. Many of them are quicker in a batch.
 * A vacant batch takes whatever is ready from all clients and starts at once, so jobs gather only
 * while every batch is in flight or the loop is busy. Huge jobs may take only some of the lanes,
 * and a client only two lanes of either sort and two batches for medium jobs, so that nobody waits
 * for long behind another's work. */
#pragma once

#include "daemon/client/client.h"
#include "daemon/schedule/notes.h"

/* These four return whether they did anything. */
bool scheduler_run_on_host(void);
bool scheduler_fill_batches(void);
bool scheduler_fill_lanes(void);

/* Whether a small job is due, and a batch is vacant for it. */
bool scheduler_has_vacancy(void);

/* Answers the jobs whose launch has ended, and those whose deadline has come while they waited. */
bool scheduler_collect(void);

/* Of the waiting jobs, or NEVER. */
uint64_t scheduler_next_deadline(void);

/* Fails all of a client's waiting jobs. */
void scheduler_withdraw(struct client *client, const struct failure *failure);

/* Cancels the client's jobs that the notes name, waiting or on a lane. Without notes it cancels all
 * that the client has on lanes, and without a client everybody's. */
void scheduler_cancel(struct client *client, const UT_array *sorted_notes);

/* Gives pooled memory back. */
void scheduler_trim(void);
