/* The daemon's core, as main sees it. A process opens one server, once. One thread opens it,
 * runs it and closes it, and every watch is called on that thread. */
#pragma once

#include "daemon/base/limits.h"
#include "kernels/backend.h"
#include "proto/spin.h"

struct server {
    struct failure refusal; /* what every new job fails with, once its status is set */
    uint64_t last_work, last_poll, last_health;
    struct spinner spinner;
    uint64_t trim_at, freed; /* the next trim, and the count of things freed before the last */
};

struct server_setup {
    const struct backend *backend;
    bool always_device;
    struct limits limits; /* settled */
    /* Both are listening. They stay the caller's, and open after server_close. */
    int control_listener, job_listener;
};

enum server_end {
    SERVER_STOPPED,     /* every job that it had taken is answered */
    SERVER_DEVICE_LOST, /* likewise, with the device's error; only a new process can go on */
};

/* Starts threads, so block signals first. Succeeds only once the device has run a job. After a
 * failure the process must exit or start afresh. */
bool server_open(struct server *server, const struct server_setup *setup, struct failure *failure);

/* Serves until it is stopped or the device is lost, and then sets `failure` to the device's error.
 * Either way the replies are flushed and the connections closed. */
enum server_end server_run(struct server *server, struct failure *failure);

/* Takes no new connection or job, and stops once the jobs that it has are answered. With `hurry`,
 * jobs that wait are refused and those that run are cancelled where that is allowed. */
void server_stop(struct server *server, bool hurry);

struct server_health {
    bool progressing; /* since the last call, all work on the device advanced, or there was none */
    uint64_t clients, jobs_pending, jobs_done;
};

struct server_health server_health(struct server *server);

/* Not after SERVER_DEVICE_LOST, when threads may be stuck in the device: execute or exit.
 * Saves the named buffers if there is a folder for them, and returns false if one is not saved. */
bool server_close(void);
