/* A client's waiting jobs. They start in the order sent, so only the first is ever considered, but
 * any may leave early by a cancel or its deadline. */
#pragma once

#include "daemon/client/admitted_job.h"

void queue_add(struct admitted_job *job);

/* Takes the first job of a client that is on no list. */
struct admitted_job *queue_take(struct client *client);

/* For a job that has changed nothing and is to run again. No job that conflicts with it can have
 * started since. */
void queue_put_back(struct admitted_job *job);

/* Takes any waiting job out, and answers it. */
void queue_withdraw(struct admitted_job *job, const struct failure *failure);

/* Fails the jobs of all clients whose deadline has come. Returns whether there were any. */
bool queues_expire(void);
