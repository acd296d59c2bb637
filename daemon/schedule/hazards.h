/* Keeps jobs that touch the same memory apart. Two jobs conflict where one writes a byte that the
 * other touches, and a job starts only while it conflicts with none in flight, unless it is
 * chained behind them.
 *
 * A client whose job is held back on a named buffer joins that buffer's line, and no job that
 * conflicts with it may pass it, so neither readers nor a stream of writes can starve it. It joins
 * the lines of all the job's buffers at once, so lines agree on the order and cannot deadlock. */
#pragma once

#include "daemon/execute/launch.h"

/* For a client's first job: a job that it conflicts with, or NULL if it may start. That is one
 * ahead in a line, which has no launch yet, or else the last such job of a launch in flight.
 *
 * The jobs of `chain`, a batch that is being filled, are not in the way unless they are journalled.
 * *follows says whether the job conflicts with one of its last wave. `chain` may be NULL. */
const struct admitted_job *hazards_job_in_the_way(const struct admitted_job *job,
                                                  const struct launch *chain, bool *follows);

/* For a client whose first job is held back, and before that job leaves the queue. */
void hazards_join_lines(struct client *client);
void hazards_leave_lines(struct client *client);

/* Records what a job touches, once it is in its launch. */
void hazards_record(const struct admitted_job *job);

/* Before the launch's jobs are answered, which may free their buffers. */
void hazards_release(struct launch *launch);

/* Gives pooled memory back. */
void hazards_trim(void);
