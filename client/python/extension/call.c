#include "call.h"

#include <math.h>

#include "buffer.h"
#include "errors.h"
#include "future.h"
#include "holds.h"
#include "shortcut.h"
#include "single.h"
#include "waiting.h"

enum { PLANNER, ARGUMENTS, KEYWORDS, CALL_PARTS };

#define PLAN __attribute__((cleanup(plan_clear))) struct call_plan

static _Thread_local PyObject *planning_for; /* the connection of the call, while it is planned */

PyObject *call_planning_for(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return Py_NewRef(planning_for ? planning_for : Py_None);
}

static bool make_plan(struct call_plan *plan, PyObject *connection, PyObject *const *call) {
    plan_init(plan);
    PyObject *outer = planning_for;
    planning_for = connection;
    bool planned = shortcut_take(plan, call[PLANNER], call[ARGUMENTS], call[KEYWORDS]);
    if (!planned && !PyErr_Occurred()) {
        OWNED PyObject *description = PyObject_Call(call[PLANNER], call[ARGUMENTS], call[KEYWORDS]);
        planned = description && plan_parse(plan, description);
    }
    planning_for = outer;
    return planned;
}

static bool bind(struct call_plan *plan, PyObject *connection) {
    for (size_t i = 0; i < plan->count; i++)
        if (!job_bind(&plan->jobs[i], connection))
            return false;
    return true;
}

static bool is_direct(const struct call_plan *plan) {
    for (size_t i = 0; i < plan->count; i++)
        if (plan->jobs[i].indirect)
            return false;
    return true;
}

static double deadline_of(const struct call_plan *plan) {
    uint64_t microseconds = plan->jobs->fields.timeout_us;
    return microseconds ? clock_seconds() + 1e-6 * (double)microseconds : INFINITY;
}

static bool enqueue(struct future *future, struct call_plan *plan) {
    for (size_t i = 0; i < plan->count; i++)
        if (!holds_await(&plan->jobs[i], future->connection->timeout))
            return false;
    return (future->submission = queue_add(future->connection, plan));
}

/* The library cannot order a job on stand-ins with those around it, so it runs by itself. */
static bool run_for_future(struct future *future, struct call_plan *plan) {
    static const gpujob_result not_run = {.status = GPUJOB_CANCELLED};
    double deadline = deadline_of(plan);
    bool ran = (future->submission = submission_create(future->connection, plan));
    for (size_t i = 0; future->submission && i < plan->count; i++) {
        struct planned_job *job = &plan->jobs[i];
        gpujob_result result;
        ran = ran && single_run(job, future->connection, deadline, &result);
        KEEP_EXCEPTION;
        ticket_adopt(job);
        ticket_finish(job->fields.tag, ran ? &result : &not_run, !ran);
    }
    return ran;
}

/* A pool kills its workers once their functions have returned, whatever futures those keep. */
static bool await_if_at_risk(struct future *future) {
    if (!core.is_worker || !future->submission->writes_named)
        return true;
    OWNED PyObject *at_risk = CALL_HOOK("is_daemonic", NULL);
    struct connection *connection = future->connection;
    return at_risk && (at_risk != Py_True || queue_await(connection, future->submission,
                                                         deadline_after(connection->timeout)));
}

PyObject *call_submit(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    enum { CONNECTION, TYPE, BATCH, IN_BLOCK, CALL };
    if (count != CALL + CALL_PARTS)
        return PyErr_Format(PyExc_TypeError, "submit takes %d arguments", CALL + CALL_PARTS);
    PLAN plan;
    bool planned = make_plan(&plan, arguments[CONNECTION], arguments + CALL);
    IN_USE struct connection *connection = planned ? connection_use(arguments[CONNECTION]) : NULL;
    if (!connection || !bind(&plan, arguments[CONNECTION]))
        return NULL;
    if (plan.count == 1 && plan.jobs->indirect &&
        !single_copy_inputs(plan.jobs, connection, deadline_of(&plan)))
        return NULL;
    OWNED PyObject *future = (PyObject *)future_create((PyTypeObject *)arguments[TYPE], connection);
    PyObject *batch = arguments[BATCH];
    bool made = future &&
                (is_direct(&plan) ? enqueue : run_for_future)((struct future *)future, &plan) &&
                (batch == Py_None || PyList_Append(batch, future) == 0) &&
                ((batch != Py_None && !queue_is_full(connection)) || queue_flush(connection)) &&
                (arguments[IN_BLOCK] == Py_True || await_if_at_risk((struct future *)future));
    return made ? Py_NewRef(future) : NULL;
}

static PyObject *run_together(struct call_plan *plan, struct connection *connection) {
    OWNED PyObject *self = (PyObject *)future_create(core.future_type, connection);
    struct future *future = (struct future *)self;
    if (!future || !enqueue(future, plan))
        return NULL;
    PyObject *value = queue_flush(connection) ? future_result(self, Py_None) : NULL;
    if (future->submission->unfinished) {
        future->submission->failure_seen = true;
        submission_cancel(future->submission);
    }
    return value;
}

static PyObject *run_one_by_one(struct call_plan *plan, struct connection *connection) {
    double deadline = deadline_of(plan);
    for (size_t i = 0; i < plan->count; i++) {
        gpujob_result result;
        if (i && clock_seconds() >= deadline)
            return raise_timed_out(GPUJOB_MAY_HAVE_RUN, "the job's deadline passed while it ran");
        if ((i && PyErr_CheckSignals() < 0) ||
            !single_run(&plan->jobs[i], connection, deadline, &result))
            return NULL;
        if (result.status == GPUJOB_OK)
            continue;
        if (i < plan->listed)
            failure_name_array(&result, i);
        /* A dropped future's failure fails its readers until it is collected. */
        if (result.status == GPUJOB_INPUT_FAILED && connection)
            queue_advance(connection, 0);
        return raise_failure(&result);
    }
    return value_get(&plan->value);
}

/* A connection, or None for this process. Python is asked unless the operands leave no choice. */
static PyObject *place_of(const struct call_plan *plan) {
    OWNED PyObject *operands = NULL; /* all but those in ordinary NumPy memory */
    PyObject *place = Py_None;
    bool agreed = true;
    for (size_t i = 0; i < plan->count; i++) {
        for (int role = 0; role < ROLE_END; role++) {
            PyObject *owner = plan->jobs[i].owners[role];
            if (!owner || (PyArray_Check(owner) && !is_host_array(owner)))
                continue;
            if (!(operands || (operands = PyList_New(0))) || PyList_Append(operands, owner) < 0)
                return NULL;
            PyObject *home = is_slice(owner) ? slice_home(owner) : Py_None;
            agreed &= home != Py_None && !((struct connection *)home)->closed &&
                      (place == Py_None || place == home);
            place = home;
        }
    }
    return agreed ? Py_NewRef(place) : CALL_HOOK("connection_for", "O", operands);
}

PyObject *call_run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != 1 + CALL_PARTS)
        return PyErr_Format(PyExc_TypeError, "run takes %d arguments", 1 + CALL_PARTS);
    PLAN plan;
    if (!make_plan(&plan, arguments[0], arguments + 1))
        return NULL;
    OWNED PyObject *place = arguments[0] == Py_None ? place_of(&plan) : Py_NewRef(arguments[0]);
    IN_USE struct connection *connection = place && place != Py_None ? connection_use(place) : NULL;
    if ((!connection && place != Py_None) || !bind(&plan, place))
        return NULL;
    return connection && plan.count > 1 && is_direct(&plan) ? run_together(&plan, connection)
                                                            : run_one_by_one(&plan, connection);
}
