/* A failure is kept as plain data, and makes a new exception each time, so no traceback can tie a
 * future into a cycle. */
#include "future.h"

#include "errors.h"
#include "waiting.h"

struct future *future_create(PyTypeObject *type, struct connection *connection) {
    struct future *future = (struct future *)PyType_GenericAlloc(type, 0);
    if (!future)
        return NULL;
    if (PyType_IS_GC(type))
        PyObject_GC_UnTrack(future); /* it shows the collector no references */
    future->connection = (struct connection *)Py_NewRef((PyObject *)connection);
    return future;
}

/* True also when the time is up first. */
static bool try_to_wait(struct future *future, PyObject *timeout) {
    if (!future->submission->unfinished)
        return true;
    double seconds = future->connection->timeout;
    IN_USE struct connection *connection = connection_use(future->connection);
    return connection && as_seconds(timeout, &seconds) &&
           queue_await(connection, future->submission, deadline_after(seconds));
}

static bool wait_for(struct future *future, PyObject *timeout) {
    return try_to_wait(future, timeout) &&
           (!future->submission->unfinished ||
            raise_timed_out(GPUJOB_MAY_HAVE_RUN,
                            "the wait timed out; the job carries on, and can be waited for again"));
}

void report_unraisable(void) {
    if (!PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_WriteUnraisable(NULL);
        return;
    }
    PyErr_Clear();
    PyErr_SetInterrupt();
}

static void future_dealloc(struct future *future) {
    struct submission *submission = future->submission;
    if (submission) {
        /* A pool may kill its worker as soon as the function that made this job has returned. */
        if (core.is_worker && submission->writes_named && !future->connection->closed &&
            !PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
            KEEP_EXCEPTION;
            if (!wait_for(future, Py_None))
                report_unraisable();
        }
        PyObject *value = submission->value.object; /* a device array holds its connection */
        submission->value.object = NULL;
        submission_drop(submission);
        Py_XDECREF(value);
    }
    Py_XDECREF((PyObject *)future->connection);
    free_instance(future);
}

PyObject *future_result(PyObject *self, PyObject *timeout) {
    struct submission *submission = ((struct future *)self)->submission;
    if (!wait_for((struct future *)self, timeout))
        return NULL;
    submission_see_failure(submission);
    return submission->failure ? raise_failure(submission->failure) : value_get(&submission->value);
}

static PyObject *future_exception(PyObject *self, PyObject *timeout) {
    struct submission *submission = ((struct future *)self)->submission;
    if (!wait_for((struct future *)self, timeout))
        return NULL;
    submission_see_failure(submission);
    return submission->failure ? exception_for(submission->failure) : Py_NewRef(Py_None);
}

/* Waits, and says whether there is a failure that has not been seen. */
static PyObject *future_wait(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const struct submission *submission = ((struct future *)self)->submission;
    if (!wait_for((struct future *)self, Py_None))
        return NULL;
    return PyBool_FromLong(submission->failure && !submission->failure_seen &&
                           submission->failure->status != GPUJOB_CANCELLED);
}

static PyObject *future_done(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    struct future *future = (struct future *)self;
    OWNED PyObject *no_time = PyLong_FromLong(0);
    return try_to_wait(future, no_time) ? PyBool_FromLong(!future->submission->unfinished) : NULL;
}

static PyObject *future_cancel(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    struct future *future = (struct future *)self;
    if (future->submission->unfinished) {
        IN_USE struct connection *connection = connection_use(future->connection);
        if (!connection || !queue_flush(connection))
            return NULL;
        submission_cancel(future->submission);
    }
    return Py_NewRef(Py_None);
}

static PyObject *future_tallies(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const struct tallies *tallies = &((struct future *)self)->submission->tallies;
    return Py_BuildValue("KKK", tallies->clamped, tallies->flushed, tallies->left_out);
}

/* Returns the connection whose next_callback will give the callback, or None if the job is done. */
static PyObject *future_keep_callback(PyObject *self, PyObject *callback) {
    struct future *future = (struct future *)self;
    struct submission *submission = future->submission;
    OWNED PyObject *empty = PyList_New(0); /* first, as the collector may let other threads run */
    if (!empty || !submission->unfinished)
        return empty ? Py_NewRef(Py_None) : NULL;
    if (!submission->callbacks) {
        submission->callbacks = Py_NewRef(empty);
        future->connection->with_callbacks++;
    }
    news_announce();
    return PyList_Append(submission->callbacks, callback) < 0
               ? NULL
               : Py_NewRef((PyObject *)future->connection);
}

static PyMethodDef methods[] = {
    {"done", future_done, METH_NOARGS, "Whether the result is in. It does not wait."},
    {"cancel", future_cancel, METH_NOARGS,
     "Cancels the job if it still waits; its result is then a CancelledError."},
    {"_result", future_result, METH_O, NULL},
    {"_exception", future_exception, METH_O, NULL},
    {"_wait", future_wait, METH_NOARGS, NULL},
    {"_tallies", future_tallies, METH_NOARGS, NULL},
    {"_keep_callback", future_keep_callback, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

PyType_Spec future_spec = {
    "gpujob._core.Future",
    sizeof(struct future),
    0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_tp_dealloc, future_dealloc}, {Py_tp_methods, methods}, {0, NULL}},
};
