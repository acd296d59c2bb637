/* The jobs of one call that did not wait for them, from when they are queued until their outcome is
 * seen. A submission holds its operands but not its connection, so no cycle keeps either alive. */
#pragma once

#include "plan.h"

/* A job's tag is the address of its ticket. */
struct ticket {
    struct submission *submission;
    PyObject *owners[ROLE_END];
    bool failed; /* the library fails its readers until it is acknowledged */
};

struct submission {
    struct submission *prev, *next;
    struct connection *connection;
    uint64_t number; /* from 1, if it was queued */
    int references;  /* its future's, and one while it is unfinished */
    bool writes_named, failure_seen;
    bool writes_host; /* until it has succeeded, or its failure has been seen */
    size_t count, listed, unfinished;
    struct value value;
    struct tallies tallies;
    gpujob_result *failure; /* of the earliest job that failed */
    PyObject *callbacks;    /* a list, or NULL */
    struct ticket tickets[];
};

struct connection {
    PyObject ob_base;
    gpujob *handle;
    double timeout; /* of each wait, in seconds */
    int users;      /* calls under way; the last one out closes a closed connection */
    bool closed;

    struct submission *unfinished; /* in the order made */
    uint64_t last_number;
    uint64_t last_host_write; /* the number of the last that writes a NumPy array */
    size_t unseen_failures;
    size_t with_callbacks; /* among the unfinished */
    PyObject *due_callbacks;

    struct {
        gpujob_job *jobs;
        size_t first, end, capacity;
    } unsent;
    size_t uncollected;
    unsigned long sender, collector, caller; /* the thread whose turn it is, or 0 */
};

/* Takes over the plan's value, and gives its jobs their tags. The caller has one reference. */
struct submission *submission_create(struct connection *connection, struct call_plan *plan);
void submission_drop(struct submission *submission);

/* Takes over the job's operands. */
void ticket_adopt(struct planned_job *job);

/* Whether any, on any connection, has still to write a NumPy array or has an unseen failure to. */
bool submissions_write_host(void);

/* Every job that has a tag comes here once. `seen` says that the failure is being raised. */
void ticket_finish(uint64_t tag, const gpujob_result *result, bool seen);

/* Ends every job, where the library will give no more results. */
void submissions_abandon(struct connection *connection, const char *why);

/* Of a finished submission. Lets later jobs read what it was to write. */
void submission_see_failure(struct submission *submission);

void submission_cancel(struct submission *submission);
