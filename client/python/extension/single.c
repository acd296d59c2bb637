#include "single.h"

#include <math.h>
#include <sys/param.h>
#include <utlist.h>

#include "errors.h"
#include "holds.h"
#include "local.h"
#include "waiting.h"

/* A job whose memory the library does not see as it is. The library still keeps track of failed
 * writes, so it is asked before the job and told after it. */
struct unseen_job {
    struct planned_job *job;
    struct hold hold;
    PyObject *stand_ins[ROLE_END];
    PyObject *sources[ROLE_END]; /* each stand-in's list of the caller's arrays */
};

static Py_ssize_t count_views(const struct unseen_job *unseen, enum role role) {
    return unseen->sources[role] ? PyList_Size(unseen->sources[role])
                                 : job_array(unseen->job, role)->place >= GPUJOB_PLAIN;
}

static gpujob_view view_at(const struct unseen_job *unseen, enum role role, Py_ssize_t position) {
    gpujob_view view = {.array = *job_array(unseen->job, role)};
    view.atomic_target = unseen->job->fields.kind == GPUJOB_ATOMIC && role == ROLE_OUTPUT;
    if (unseen->sources[role]) {
        PyArrayObject *array = (PyArrayObject *)PyList_GetItem(unseen->sources[role], position);
        view.array =
            gpujob_plain(PyArray_DATA(array), type_unsigned_of_size(PyArray_ITEMSIZE(array)), 1);
        view.rank = PyArray_NDIM(array);
        view.shape = PyArray_DIMS(array);
        view.strides = PyArray_STRIDES(array);
    }
    return view;
}

static void check_reads(const struct unseen_job *unseen, struct connection *connection,
                        gpujob_result *result) {
    for (int role = 0; role < ROLE_END && connection->unseen_failures; role++) {
        for (Py_ssize_t i = 0; job_reads(unseen->job, role) && i < count_views(unseen, role); i++) {
            gpujob_view view = view_at(unseen, role, i);
            if (!result->status && gpujob_check_read(connection->handle, &view))
                *result = *gpujob_error();
        }
    }
}

static void note_writes(const struct unseen_job *unseen, struct connection *connection,
                        gpujob_status status) {
    uint64_t tag = unseen->job->fields.tag;
    if (status ? !tag : !connection->unseen_failures)
        return;
    for (int role = 0; role < ROLE_END; role++) {
        if (!job_writes(unseen->job, role) || !count_views(unseen, role) ||
            (!status && job_reads(unseen->job, role)))
            continue;
        gpujob_view view = view_at(unseen, role, 0);
        gpujob_note_write(connection->handle, &view, status, tag);
    }
}

static bool find_stand_ins(struct unseen_job *unseen) {
    const struct planned_job *job = unseen->job;
    for (int role = 0; role < ROLE_END && job->indirect; role++) {
        if (!(job->indirect >> role & 1))
            continue;
        PyObject *stand_in = CALL_HOOK("stand_in", "(O)", job->owners[role]);
        if (!(unseen->stand_ins[role] = stand_in) ||
            !(unseen->sources[role] = PyObject_GetAttrString(stand_in, "sources")))
            return false;
        for (Py_ssize_t i = 0; i < count_views(unseen, role); i++)
            hold_widen(&unseen->hold, role, bounds_of(PyList_GetItem(unseen->sources[role], i)));
    }
    return true;
}

static bool run_direct(struct planned_job *job, struct connection *connection, double deadline,
                       gpujob_result *result) {
    if (!connection)
        return local_run(job, deadline, result);
    if (job->fields.timeout_us)
        job->fields.timeout_us = (uint64_t)ceil(MAX(deadline - clock_seconds(), 1e-6) * 1e6);
    UNLOCKED(gpujob_run(connection->handle, &job->fields, result));
    return !PyErr_Occurred();
}

static bool make_copies(const struct unseen_job *unseen, struct planned_job *job,
                        PyObject *connection) {
    for (int role = 0; role < ROLE_END; role++) {
        if (!unseen->stand_ins[role])
            continue;
        OWNED PyObject *copy = PyObject_CallMethod(unseen->stand_ins[role], "make", "Oi",
                                                   connection, job_reads(job, role));
        if (!copy || !job_set_operand(job, role, copy))
            return false;
    }
    return job_bind(job, connection);
}

static bool finish_stand_ins(const struct unseen_job *unseen, bool failed) {
    for (int role = 0; role < ROLE_END; role++) {
        if (!unseen->stand_ins[role])
            continue;
        OWNED PyObject *none =
            PyObject_CallMethod(unseen->stand_ins[role], "finish", "ii",
                                !failed && job_writes(unseen->job, role), failed);
        if (!none)
            return false;
    }
    return true;
}

static bool run_on_stand_ins(const struct unseen_job *unseen, struct connection *connection,
                             double deadline, gpujob_result *result) {
    PyObject *connection_or_none = connection ? (PyObject *)connection : Py_None;
    struct planned_job direct = *unseen->job;
    direct.fields.tag = 0;
    for (int role = 0; role < ROLE_END; role++)
        Py_XINCREF(direct.owners[role]);
    bool ran = make_copies(unseen, &direct, connection_or_none) &&
               run_direct(&direct, connection, deadline, result);
    for (int role = 0; role < ROLE_END; role++)
        Py_XDECREF(direct.owners[role]);
    unseen->job->tallies = direct.tallies;
    return ran;
}

static bool run_unseen(const struct unseen_job *unseen, struct connection *connection,
                       double deadline, gpujob_result *result) {
    if (!unseen->job->indirect)
        return result->status || run_direct(unseen->job, connection, deadline, result);
    return (result->status || run_on_stand_ins(unseen, connection, deadline, result)) &&
           finish_stand_ins(unseen, result->status);
}

/* The number of the last submission that uses any of this memory. */
static uint64_t last_user(const struct connection *connection, const struct hold *hold) {
    const struct submission *submission;
    uint64_t number = 0;
    DL_FOREACH(connection->unfinished, submission) {
        for (size_t i = 0; i < submission->count; i++)
            for (int role = 0; role < ROLE_END; role++) {
                PyObject *owner = submission->tickets[i].owners[role];
                if (owner && PyArray_Check(owner) && hold_overlaps(hold, bounds_of(owner)))
                    number = submission->number;
            }
    }
    return number;
}

static bool is_quiet(const struct connection *connection) {
    return connection->closed || (!connection->unfinished && !connection->unseen_failures);
}

static bool package_is_quiet(void) {
    PyObject *connection;
    for (Py_ssize_t position = 0; PyDict_Next(core.connections, &position, NULL, &connection);)
        if (!is_quiet((struct connection *)connection))
            return false;
    return true;
}

/* In order with the jobs on the package's own connections. */
static bool run_here(const struct unseen_job *unseen, double deadline, gpujob_result *result) {
    if (package_is_quiet())
        return run_unseen(unseen, NULL, deadline, result);
    OWNED PyObject *connections = PyDict_Values(core.connections);
    for (Py_ssize_t i = 0; connections && i < PyList_Size(connections); i++) {
        struct connection *other = (struct connection *)PyList_GetItem(connections, i);
        IN_USE struct connection *connection = is_quiet(other) ? NULL : connection_use(other);
        if (connection && !queue_drain(connection, last_user(other, &unseen->hold), deadline))
            return false;
        if (connection)
            check_reads(unseen, connection, result);
    }
    if (!connections || !run_unseen(unseen, NULL, deadline, result))
        return false;
    for (Py_ssize_t i = 0; i < PyList_Size(connections); i++) {
        struct connection *other = (struct connection *)PyList_GetItem(connections, i);
        if (!is_quiet(other))
            note_writes(unseen, other, result->status);
    }
    return true;
}

/* After all that the connection has been given before it. */
static bool run_in_turn(const struct unseen_job *unseen, struct connection *connection,
                        double deadline, gpujob_result *result) {
    if (!queue_flush(connection) || !queue_drain(connection, connection->last_number, deadline))
        return false;
    check_reads(unseen, connection, result);
    if (!run_unseen(unseen, connection, deadline, result))
        return false;
    note_writes(unseen, connection, result->status);
    return true;
}

static void unseen_end(struct unseen_job *unseen) {
    hold_release(&unseen->hold);
    for (int role = 0; role < ROLE_END; role++) {
        Py_XDECREF(unseen->stand_ins[role]);
        Py_XDECREF(unseen->sources[role]);
    }
}

#define UNSEEN_JOB __attribute__((cleanup(unseen_end))) struct unseen_job

bool single_run(struct planned_job *job, struct connection *connection, double deadline,
                gpujob_result *result) {
    UNSEEN_JOB unseen = {.job = job};
    bool direct = connection && !job->indirect && !job->fields.tag;
    double patience = connection ? MIN(deadline, deadline_after(connection->timeout)) : deadline;
    result->status = GPUJOB_OK;
    hold_init(&unseen.hold, job, !direct);
    if (!find_stand_ins(&unseen) || !hold_take(&unseen.hold, patience))
        return false;
    if (direct)
        return queue_flush(connection) && run_direct(job, connection, deadline, result);
    return connection ? run_in_turn(&unseen, connection, deadline, result)
                      : run_here(&unseen, deadline, result);
}

bool single_copy_inputs(struct planned_job *job, struct connection *connection, double deadline) {
    UNSEEN_JOB unseen = {.job = job};
    hold_init(&unseen.hold, &(struct planned_job){0}, true);
    if (!find_stand_ins(&unseen))
        return false;
    for (int role = 0; role < ROLE_END; role++) {
        if (!unseen.stand_ins[role])
            continue;
        OWNED PyObject *on_host = PyObject_GetAttrString(unseen.stand_ins[role], "on_host");
        if (on_host != Py_True || job_writes(job, role))
            return on_host;
    }
    if (!hold_take(&unseen.hold, MIN(deadline, deadline_after(connection->timeout))) ||
        !queue_drain(connection, last_user(connection, &unseen.hold), deadline))
        return false;
    gpujob_result result = {0};
    check_reads(&unseen, connection, &result);
    return result.status || make_copies(&unseen, job, (PyObject *)connection);
}
