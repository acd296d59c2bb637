/* Runs one job by itself, on a lane's thread, and keeps named buffers whole while it does. */
#pragma once

#include "daemon/client/admitted_job.h"

/* All that the thread needs is copied here, so that it never reads the loop's state. */
struct lane_run {
    struct task task;
    struct named_job named;
    unsigned scratch_roles,
        roles_written_in_place; /* the second: of buffers, and not through scratch */
    struct user *user;
    struct stream *stream;
    char *spare_arena;            /* pinned: INLINE_LIMIT for each operand that is not inline */
    struct watcher *watcher;      /* may cancel */
    struct watcher *firm_watcher; /* never cancels: for a write to a named buffer */
    unsigned uploaded_roles;      /* whose spans are the run's own copies */

    struct tallies tallies;
    struct failure failure; /* its status is STATUS_OK for success */
};

/* May come first: copies an atomic job's updates from the host to the device, if there is room. */
void lane_run_upload(struct lane_run *run);

/* In place of lane_run_job, for a job that has been cancelled since its upload began. */
void lane_run_withdraw(struct lane_run *run);

void lane_run_job(struct lane_run *run);
