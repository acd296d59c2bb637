/* The two listening sockets: passed in by systemd or an earlier process, or else bound here. */
#pragma once

#include "daemon/process/options.h"
#include "proto/endpoint.h"

struct endpoint {
    int control_listener, job_listener;
    bool bound_by_us; /* by this process or one that it replaced, not by systemd */
    char folder[ENDPOINT_SIZE];
};

/* Never takes the place of a daemon that listens, or of a file that is no socket. Changes the
 * umask for a moment, so it comes before any thread starts. */
bool endpoint_open(const struct daemon_options *options, struct endpoint *endpoint,
                   struct failure *failure);

/* Removes the sockets from a folder. */
void endpoint_unlink(const char *folder);
