/* The descriptor for event loops: an epoll set of everything that a waiting thread would watch. It
 * outlasts the sockets in it, so the caller registers it once. */
#pragma once

#include "client/lib/connection/state.h"

#define NO_DESCRIPTOR                                                                              \
    ((struct link_descriptor){.epoll = -1, .ready = -1, .timer = -1, .alarm = NEVER})

/* Does nothing if it is open. */
bool descriptor_open(struct link *link, struct failure *failure);

/* Both do nothing while it is not open, or for a socket of -1. */
void descriptor_add(struct link *link, int socket);
void descriptor_remove(struct link *link, int socket);

/* Makes it show whether results may be waiting, and go off at the alarm. */
void descriptor_update(struct link *link, uint64_t alarm);

void descriptor_close(struct link *link);
