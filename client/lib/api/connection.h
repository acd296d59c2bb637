/* libgpujob has six layers, a folder each, and each calls only those below it:
 *
 *   api          the functions of gpujob.h
 *   chunk        jobs whose plain operands are too large for a message
 *   job          checking a job, ordering it on plain memory, and keeping its result
 *   buffer       host, device and named buffers
 *   connection   the link to the daemon: requests, replies, waiting and recovery
 *   transport    what carries the messages
 *
 * A connection is the state of each. */
#pragma once

#include "client/lib/job/flight.h"

struct gpujob {
    struct link link; /* first, so that a buffer can find its connection */
    struct buffers buffers;
    struct flights flights;
    gpujob *prev, *next; /* among the process's */
};

/* Unlocks the connection, and frees it if it is closed and has no buffers left. */
void connection_release(gpujob *connection);
