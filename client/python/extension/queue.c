#include "queue.h"

#include <math.h>
#include <sys/param.h>
#include <utlist.h>

#include "errors.h"
#include "waiting.h"

enum {
    JOBS_AT_ONCE = 128,
    FIRST_JOBS = 32,
    UNCOLLECTED_LIMIT = 512, /* past it, sending also takes in the results that are there */
};

/* Python has already waited for the jobs that it wants, so the library's own wait is cut short. */
static void close_if_unused(struct connection *connection) {
    gpujob *handle = connection->handle;
    if (!connection->closed || connection->users || !handle)
        return;
    KEEP_EXCEPTION;
    connection->handle = NULL;
    PyThreadState *state = PyEval_SaveThread();
    gpujob_close(handle);
    PyEval_RestoreThread(state);
    submissions_abandon(connection, "the client was closed before the job was done");
}

void connection_close(struct connection *connection) {
    connection->closed = true;
    close_if_unused(connection);
}

static bool is_open(const struct connection *connection) {
    return (!connection->closed && connection->handle) ||
           raise_invalid("the client has been closed");
}

struct connection *connection_use(void *object) {
    struct connection *connection = object;
    if (!is_open(connection))
        return NULL;
    connection->users++;
    return connection;
}

void connection_end_use(struct connection **connection) {
    if (!*connection)
        return;
    (*connection)->users--;
    close_if_unused(*connection);
}

static size_t count_unsent(const struct connection *connection) {
    return connection->unsent.end - connection->unsent.first;
}

/* A batch's first jobs leave sooner, so that the device works while Python makes the rest. */
bool queue_is_full(const struct connection *connection) {
    return count_unsent(connection) >= MIN(JOBS_AT_ONCE, MAX(FIRST_JOBS, connection->uncollected));
}

static bool make_room(struct connection *connection, size_t count) {
    size_t needed = connection->unsent.end + count;
    if (needed <= connection->unsent.capacity)
        return true;
    gpujob_job *jobs = realloc(connection->unsent.jobs, 2 * needed * sizeof *jobs);
    if (!jobs)
        return PyErr_NoMemory();
    connection->unsent.jobs = jobs;
    connection->unsent.capacity = 2 * needed;
    return true;
}

struct submission *queue_add(struct connection *connection, struct call_plan *plan) {
    struct submission *submission =
        make_room(connection, plan->count) ? submission_create(connection, plan) : NULL;
    if (!submission || !plan->count)
        return submission;
    submission->number = ++connection->last_number;
    DL_APPEND(connection->unfinished, submission);
    for (size_t i = 0; i < plan->count; i++) {
        ticket_adopt(&plan->jobs[i]);
        connection->unsent.jobs[connection->unsent.end++] = plan->jobs[i].fields;
    }
    if (submission->writes_host)
        connection->last_host_write = submission->number;
    return submission;
}

static void dequeue(struct connection *connection, size_t count) {
    connection->unsent.first += MIN(count, count_unsent(connection)); /* a fork empties it */
    if (!count_unsent(connection))
        connection->unsent.first = connection->unsent.end = 0;
}

static bool is_timeout(gpujob_status status) {
    return status == GPUJOB_TIMED_OUT || status == GPUJOB_WOULD_BLOCK;
}

/* The jobs are copied, as other threads may add to the queue and so move it. */
static gpujob_status send_some(struct connection *connection, double timeout) {
    gpujob_job jobs[JOBS_AT_ONCE];
    size_t count = MIN(count_unsent(connection), JOBS_AT_ONCE), sent = 0;
    memcpy(jobs, connection->unsent.jobs + connection->unsent.first, count * sizeof *jobs);
    connection->uncollected += count; /* a result may reach another thread at once */
    gpujob_status status =
        UNLOCKED(gpujob_submit(connection->handle, jobs, count, milliseconds_of(timeout), &sent));
    connection->uncollected -= MIN(count - sent, connection->uncollected);
    dequeue(connection, sent);
    return status;
}

/* This is raised at once: the library never saw these jobs, so it cannot fail their readers. */
static bool fail_unsent(struct connection *connection) {
    gpujob_result failure = *gpujob_error();
    failure.effect = GPUJOB_DID_NOT_RUN;
    while (count_unsent(connection)) {
        uint64_t tag = connection->unsent.jobs[connection->unsent.first].tag;
        dequeue(connection, 1);
        ticket_finish(tag, &failure, true);
    }
    return raise_failure(&failure);
}

/* Jobs that cannot be sent fail, but after a timeout only with `give_up`. */
static bool send_all(struct connection *connection, double timeout, bool give_up) {
    unsigned long thread = PyThread_get_thread_ident();
    if (connection->sender == thread)
        return raise_invalid("a signal handler cannot use a client that it caught sending jobs");
    double deadline = give_up ? INFINITY : deadline_after(timeout);
    while (connection->sender) {
        if (clock_seconds() >= deadline)
            return true;
        if (!news_await(deadline))
            return false;
    }
    connection->sender = thread;
    gpujob_status status = GPUJOB_OK;
    while (status == GPUJOB_OK && !PyErr_Occurred() && count_unsent(connection))
        status = send_some(connection, timeout);
    bool done = !PyErr_Occurred() && (status == GPUJOB_OK || (is_timeout(status) && !give_up) ||
                                      fail_unsent(connection));
    connection->sender = 0;
    news_announce();
    return done;
}

static bool take_results(struct connection *connection, int timeout_ms) {
    gpujob_result results[JOBS_AT_ONCE];
    for (size_t count = JOBS_AT_ONCE; count == JOBS_AT_ONCE && !PyErr_Occurred(); timeout_ms = 0) {
        count = 0;
        gpujob_status status =
            UNLOCKED(gpujob_wait(connection->handle, results, JOBS_AT_ONCE, timeout_ms, &count));
        if (status != GPUJOB_OK && !is_timeout(status))
            return raise_failure(gpujob_error());
        KEEP_EXCEPTION;
        connection->uncollected -= count;
        for (size_t i = 0; i < count; i++)
            ticket_finish(results[i].tag, &results[i], false);
    }
    return !PyErr_Occurred();
}

/* A signal handler may collect within its own thread's turn, so the library's wait is a short one.
 */
static bool collect(struct connection *connection, double deadline) {
    unsigned long thread = PyThread_get_thread_ident(), outer = connection->collector;
    double timeout = MIN(deadline - clock_seconds(), SIGNAL_PERIOD);
    if (!connection->uncollected || (outer && outer != thread))
        return timeout <= 0 || news_await(deadline);
    connection->collector = thread;
    bool taken = take_results(connection, milliseconds_of(timeout));
    connection->collector = outer;
    news_announce();
    return taken;
}

bool queue_flush(struct connection *connection) {
    return (!count_unsent(connection) || send_all(connection, connection->timeout, true)) &&
           (connection->uncollected <= UNCOLLECTED_LIMIT || collect(connection, 0));
}

bool queue_advance(struct connection *connection, double deadline) {
    if (PyErr_CheckSignals() < 0 || !is_open(connection))
        return false;
    if (!count_unsent(connection))
        return collect(connection, deadline);
    /* Other threads may collect meanwhile, so the caller must look again before it waits. */
    return send_all(connection, deadline - clock_seconds(), false) && collect(connection, 0);
}

bool queue_await(struct connection *connection, const struct submission *submission,
                 double deadline) {
    while (submission->unfinished) {
        if (!queue_advance(connection, deadline))
            return false;
        if (clock_seconds() >= deadline)
            break;
    }
    return true;
}

bool queue_drain(struct connection *connection, uint64_t number, double deadline) {
    while (connection->unfinished && connection->unfinished->number <= number) {
        struct submission *oldest = connection->unfinished;
        oldest->references++;
        bool waited =
            queue_await(connection, oldest, MIN(deadline, deadline_after(connection->timeout)));
        bool finished = !oldest->unfinished;
        submission_drop(oldest);
        if (!waited || !finished)
            return raise_timed_out(GPUJOB_DID_NOT_RUN,
                                   "timed out behind the client's earlier jobs");
    }
    return true;
}
