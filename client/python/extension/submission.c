#include "submission.h"

#include <utlist.h>

#include "errors.h"
#include "waiting.h"

static size_t host_writers;

static struct ticket *ticket_of(uint64_t tag) {
    return (struct ticket *)(uintptr_t)tag; /* NOLINT(performance-no-int-to-ptr) */
}

struct submission *submission_create(struct connection *connection, struct call_plan *plan) {
    struct submission *submission =
        PyMem_Calloc(1, sizeof *submission + plan->count * sizeof *submission->tickets);
    if (!submission)
        return (void *)PyErr_NoMemory();
    submission->connection = connection;
    submission->references = 1 + (plan->count > 0);
    submission->count = submission->unfinished = plan->count;
    submission->listed = plan->listed;
    submission->value = plan->value;
    plan->value = (struct value){0};
    if (plan->jobs->fields.output.data == &plan->value.scalar_bits)
        plan->jobs->fields.output.data = &submission->value.scalar_bits;
    for (size_t i = 0; i < plan->count; i++) {
        submission->tickets[i].submission = submission;
        plan->jobs[i].fields.tag = (uintptr_t)&submission->tickets[i];
    }
    return submission;
}

/* A stand-in counts, wherever its arrays are. */
static bool writes_host(struct planned_job *job) {
    for (int role = 0; role < ROLE_END; role++)
        if (job->owners[role] &&
            (job_array(job, role)->place == GPUJOB_PLAIN || job->indirect >> role & 1) &&
            job_writes(job, role))
            return true;
    return false;
}

bool submissions_write_host(void) { return host_writers; }

void ticket_adopt(struct planned_job *job) {
    struct ticket *ticket = ticket_of(job->fields.tag);
    const gpujob_array *output = &job->fields.output;
    if (!ticket->submission->writes_host && writes_host(job)) {
        ticket->submission->writes_host = true;
        host_writers++;
    }
    memcpy(ticket->owners, job->owners, sizeof ticket->owners);
    memset(job->owners, 0, sizeof job->owners);
    ticket->submission->tallies.clamped += job->tallies.clamped;
    ticket->submission->tallies.flushed += job->tallies.flushed;
    ticket->submission->writes_named |= output->buffer && gpujob_buffer_named(output->buffer);
}

/* Dropping an operand may let other threads run, so it comes last. */
static void release_jobs(struct submission *submission) {
    struct connection *connection = submission->connection;
    struct ticket *end = submission->tickets + submission->count;
    host_writers -= submission->writes_host;
    submission->writes_host = false;
    for (struct ticket *ticket = submission->tickets; ticket < end; ticket++) {
        if (ticket->failed && connection->handle)
            gpujob_acknowledge(connection->handle, (uintptr_t)ticket);
        connection->unseen_failures -= ticket->failed;
        ticket->failed = false;
    }
    for (struct ticket *ticket = submission->tickets; ticket < end; ticket++)
        for (int role = 0; role < ROLE_END; role++)
            Py_CLEAR(ticket->owners[role]);
}

void submission_see_failure(struct submission *submission) {
    if (!submission->failure || submission->failure_seen)
        return;
    submission->failure_seen = true;
    release_jobs(submission);
}

void submission_drop(struct submission *submission) {
    if (--submission->references)
        return;
    const gpujob_result *failure = submission->failure;
    if (failure && !submission->failure_seen) {
        KEEP_EXCEPTION;
        submission_see_failure(submission);
        if (failure->status != GPUJOB_CANCELLED &&
            PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                             "a job failed, and nobody asked for its result: %s",
                             failure->message) < 0)
            PyErr_WriteUnraisable(NULL);
    }
    Py_XDECREF(submission->value.object);
    free(submission->failure);
    PyMem_Free(submission);
}

static void note_failure(struct ticket *ticket, const gpujob_result *failure) {
    struct submission *submission = ticket->submission;
    ticket->failed = true;
    submission->connection->unseen_failures++;
    if (submission->failure && submission->failure->tag < (uintptr_t)ticket)
        return;
    if (!submission->failure && !(submission->failure = malloc(sizeof *failure)))
        Py_FatalError("no memory to record a job's failure");
    *submission->failure = *failure;
    submission->failure->tag = (uintptr_t)ticket;
    size_t place = ticket - submission->tickets;
    if (place < submission->listed)
        failure_name_array(submission->failure, place);
}

static void finish(struct submission *submission) {
    struct connection *connection = submission->connection;
    if (submission->number)
        DL_DELETE(connection->unfinished, submission);
    if (submission->callbacks) {
        connection->with_callbacks--;
        if (PyList_SetSlice(connection->due_callbacks, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX,
                            submission->callbacks) < 0)
            Py_FatalError("no memory to queue a job's callbacks");
        Py_CLEAR(submission->callbacks);
    }
    news_announce();
    if (!submission->failure || submission->failure_seen)
        release_jobs(submission);
    submission_drop(submission);
}

void ticket_finish(uint64_t tag, const gpujob_result *result, bool seen) {
    struct submission *submission = ticket_of(tag)->submission;
    if (result->status == GPUJOB_OK) {
        submission->tallies.clamped += result->clamped;
        submission->tallies.flushed += result->flushed;
        submission->tallies.left_out += result->left_out;
    } else {
        note_failure(ticket_of(tag), result);
        submission->failure_seen |= seen;
    }
    if (!--submission->unfinished)
        finish(submission);
}

void submissions_abandon(struct connection *connection, const char *why) {
    gpujob_result failure = {.status = GPUJOB_INVALID, .effect = GPUJOB_MAY_HAVE_RUN};
    snprintf(failure.message, sizeof failure.message, "%s", why);
    connection->unsent.first = connection->unsent.end = connection->uncollected = 0;
    while (connection->unfinished) {
        connection->unfinished->unfinished = 1;
        ticket_finish((uintptr_t)connection->unfinished->tickets, &failure, true);
    }
}

void submission_cancel(struct submission *submission) {
    for (size_t i = submission->count; submission->unfinished && i--;)
        gpujob_cancel(submission->connection->handle, (uintptr_t)&submission->tickets[i]);
}
