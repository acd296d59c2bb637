/* A connection holds the state of each of the library's layers, which docs/architecture.md lists.
 */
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
