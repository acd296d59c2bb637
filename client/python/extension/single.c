/* The library does not see the memory of a job that runs in this process or on stand-ins. It still
 * keeps track of failed writes, so it is asked before such a job and told after it. */
#include "single.h"

#include <math.h>
#include <sys/param.h>
#include <utlist.h>

#include "buffer.h"
#include "holds.h"
#include "local.h"
#include "proto/wire.h"
#include "waiting.h"

static Py_ssize_t count_views(struct planned_job *job, enum role role) {
    return job->indirect >> role & 1 ? PyList_Size(job->sources[role])
                                     : job_array(job, role)->place >= GPUJOB_PLAIN;
}

static gpujob_view view_at(struct planned_job *job, enum role role, Py_ssize_t position) {
    gpujob_view view = {.array = *job_array(job, role)};
    view.atomic_target = job->fields.kind == GPUJOB_ATOMIC && role == ROLE_OUTPUT;
    if (job->indirect >> role & 1) {
        PyArrayObject *array = (PyArrayObject *)PyList_GetItem(job->sources[role], position);
        view.array =
            gpujob_plain(PyArray_DATA(array), type_unsigned_of_size(PyArray_ITEMSIZE(array)), 1);
        view.rank = PyArray_NDIM(array);
        view.shape = PyArray_DIMS(array);
        view.strides = PyArray_STRIDES(array);
    }
    return view;
}

/* Waits for the submissions up to this number, and fails the job if it reads what failed. */
static bool await_inputs(struct planned_job *job, struct connection *connection, uint64_t number,
                         double deadline, gpujob_result *result) {
    if (!queue_drain(connection, number, deadline))
        return false;
    for (int role = 0; role < ROLE_END && connection->unseen_failures; role++) {
        for (Py_ssize_t i = 0; job_reads(job, role) && i < count_views(job, role); i++) {
            gpujob_view view = view_at(job, role, i);
            if (!result->status && gpujob_check_read(connection->handle, &view))
                *result = *gpujob_error();
        }
    }
    return true;
}

static void note_writes(struct planned_job *job, struct connection *connection,
                        gpujob_status status) {
    if (connection->closed || (status ? !job->fields.tag : !connection->unseen_failures))
        return;
    for (int role = 0; role < ROLE_END; role++) {
        if (!job_writes(job, role) || !count_views(job, role) || (!status && job_reads(job, role)))
            continue;
        gpujob_view view = view_at(job, role, 0);
        gpujob_note_write(connection->handle, &view, status, job->fields.tag);
    }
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

/* Puts each stand-in's copy in its place. */
static bool make_copies(struct planned_job *job, struct connection *connection) {
    PyObject *place = connection ? (PyObject *)connection : Py_None;
    FOR_EACH_ROLE (role, job->indirect) {
        OWNED PyObject *copy =
            PyObject_CallMethod(job->owners[role], "make", "Oi", place, job_reads(job, role));
        if (!copy || !job_set_operand(job, role, copy))
            return false;
    }
    return job_bind(job, place);
}

static bool run_on_copies(struct planned_job *job, struct connection *connection, double deadline,
                          gpujob_result *result) {
    struct planned_job direct = *job;
    direct.fields.tag = 0;
    for (int role = 0; role < ROLE_END; role++)
        Py_XINCREF(direct.owners[role]);
    bool ran =
        make_copies(&direct, connection) && run_direct(&direct, connection, deadline, result);
    for (int role = 0; role < ROLE_END; role++)
        Py_XDECREF(direct.owners[role]);
    job->tallies = direct.tallies;
    return ran;
}

static bool run_unless_failed(struct planned_job *job, struct connection *connection,
                              double deadline, gpujob_result *result) {
    if (!result->status &&
        !(job->indirect ? run_on_copies : run_direct)(job, connection, deadline, result))
        return false;
    bool failed = result->status;
    FOR_EACH_ROLE (role, job->indirect) {
        OWNED PyObject *none = PyObject_CallMethod(job->owners[role], "finish", "ii",
                                                   !failed && job_writes(job, role), failed);
        if (!none)
            return false;
    }
    return true;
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

/* In order with the jobs on the package's own connections. */
static bool run_here(struct planned_job *job, const struct hold *hold, double deadline,
                     gpujob_result *result) {
    if (!PyDict_Size(core.connections))
        return run_unless_failed(job, NULL, deadline, result);
    OWNED PyObject *others = PyDict_Values(core.connections);
    Py_ssize_t count = others ? PyList_Size(others) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        struct connection *other = (struct connection *)PyList_GetItem(others, i);
        IN_USE struct connection *connection = other->closed ? NULL : connection_use(other);
        if (connection && !await_inputs(job, other, last_user(other, hold), deadline, result))
            return false;
    }
    if (!others || !run_unless_failed(job, NULL, deadline, result))
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        note_writes(job, (struct connection *)PyList_GetItem(others, i), result->status);
    return true;
}

static double patience(const struct connection *connection, double deadline) {
    return connection ? MIN(deadline, deadline_after(connection->timeout)) : deadline;
}

bool single_run(struct planned_job *job, struct connection *connection, double deadline,
                gpujob_result *result) {
    bool direct = connection && !job->indirect && !job->fields.tag;
    result->status = GPUJOB_OK;
    HOLD hold;
    if (!hold_take(&hold, job, ALL_ROLES, !direct, patience(connection, deadline)))
        return false;
    if (!connection)
        return run_here(job, &hold, deadline, result);
    if (!queue_flush(connection) ||
        !(direct || await_inputs(job, connection, connection->last_number, deadline, result)) ||
        !run_unless_failed(job, connection, deadline, result))
        return false;
    if (!direct)
        note_writes(job, connection, result->status);
    return true;
}

bool single_copy_inputs(struct planned_job *job, struct connection *connection, double deadline) {
    FOR_EACH_ROLE (role, job->indirect) {
        OWNED PyObject *on_host = PyObject_GetAttrString(job->owners[role], "on_host");
        if (on_host != Py_True || job_writes(job, role))
            return on_host;
    }
    gpujob_result result = {0};
    HOLD hold;
    return hold_take(&hold, job, job->indirect, true, patience(connection, deadline)) &&
           await_inputs(job, connection, last_user(connection, &hold), deadline, &result) &&
           (result.status || make_copies(job, connection));
}
