/* The connection type: connecting, closing, callbacks, buffers and the daemon's report. */
#include "connection.h"

#include <math.h>
#include <structmember.h>

#include "buffer.h"
#include "errors.h"
#include "future.h"
#include "waiting.h"

/* How long the thread that runs callbacks stays for another, as in a coroutine's loop of jobs. */
static const double CALLER_LINGERS = 0.02;

static int connection_init(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    struct connection *connection = (struct connection *)self;
    gpujob_options options = {.interrupted = is_interrupted, .hold_failures = true};
    PyObject *timeout;
    connection->timeout = INFINITY;
    if (!PyArg_ParseTuple(arguments, "yO", &options.endpoint, &timeout) ||
        !as_seconds(timeout, &connection->timeout))
        return -1;
    if (connection->timeout == 0) {
        raise_invalid("a client's timeout is a positive number of seconds, or None");
        return -1;
    }
    options.timeout_ms = timeout == Py_None ? 0 : milliseconds_of(connection->timeout);
    if (!*options.endpoint)
        options.endpoint = NULL;
    bool connected = (connection->due_callbacks = PyList_New(0)) &&
                     succeeded(UNLOCKED(gpujob_connect(&connection->handle, &options)));
    return connected ? 0 : -1;
}

static bool drain(void *self) {
    IN_USE struct connection *connection = connection_use(self);
    return connection && queue_flush(connection) &&
           queue_drain(connection, connection->last_number, INFINITY);
}

static PyObject *drain_method(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return drain(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *await_host_writes(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    IN_USE struct connection *connection = connection_use(self);
    bool done = connection && queue_drain(connection, connection->last_host_write, INFINITY);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *close_method(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    connection_close((struct connection *)self);
    return Py_NewRef(Py_None);
}

/* Jobs whose futures were dropped still take effect. */
static void connection_dealloc(struct connection *connection) {
    KEEP_EXCEPTION;
    if (connection->unfinished && !drain(connection))
        report_unraisable();
    connection_close(connection);
    Py_XDECREF(connection->due_callbacks);
    free(connection->unsent.jobs);
    free_instance(connection);
}

/* In a forked child, ends the copies of the parent's jobs. */
static PyObject *disown(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    struct connection *connection = (struct connection *)self;
    connection->users = 0;
    connection->sender = connection->collector = connection->caller = 0;
    submissions_abandon(connection,
                        "the job was made before a fork; its result goes to the parent process");
    bool cleared = PyList_SetSlice(connection->due_callbacks, 0, PY_SSIZE_T_MAX, NULL) == 0;
    return cleared ? Py_NewRef(Py_None) : NULL;
}

static bool await_callbacks(struct connection *self) {
    double end = clock_seconds() + CALLER_LINGERS;
    while (!PyList_Size(self->due_callbacks) && (self->with_callbacks || clock_seconds() < end)) {
        IN_USE struct connection *connection =
            self->with_callbacks && !self->closed ? connection_use(self) : NULL;
        if (connection ? !queue_advance(connection, clock_seconds() + SIGNAL_PERIOD)
                       : !news_await(self->with_callbacks ? INFINITY : end))
            return false;
    }
    return true;
}

/* Waits for callbacks whose jobs are done, and returns them. An empty list ends the calling
 * thread's turn, or says that another has it. */
static PyObject *take_callbacks(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    struct connection *connection = (struct connection *)self;
    unsigned long thread = PyThread_get_thread_ident();
    PyObject *empty = PyList_New(0);
    if (!empty || (connection->caller && connection->caller != thread))
        return empty;
    connection->caller = thread;
    while (!await_callbacks(connection))
        PyErr_Clear(); /* the failure is also that of the jobs, which their futures show */
    PyObject *due = connection->due_callbacks;
    connection->due_callbacks = empty;
    connection->caller = PyList_Size(due) ? thread : 0;
    return due;
}

static PyObject *allocate(PyObject *self, PyObject *size,
                          gpujob_status (*call)(gpujob *, uint64_t, gpujob_buffer **)) {
    IN_USE struct connection *connection = connection_use(self);
    uint64_t bytes;
    if (!connection || !as_unsigned(size, &bytes))
        return NULL;
    gpujob_buffer *handle = NULL;
    gpujob_status status = UNLOCKED(call(connection->handle, bytes, &handle));
    return buffer_wrap(status, handle);
}

static PyObject *host_buffer(PyObject *self, PyObject *size) {
    return allocate(self, size, gpujob_host_buffer);
}

static PyObject *device_buffer(PyObject *self, PyObject *size) {
    return allocate(self, size, gpujob_device_buffer);
}

static int as_shape(PyObject *shape, void *description) {
    gpujob_named *named = description;
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > GPUJOB_MAX_RANK)
        raise_invalid("a named buffer has at most 32 axes");
    for (Py_ssize_t axis = 0; axis < rank && !PyErr_Occurred(); axis++)
        as_unsigned(PyTuple_GetItem(shape, axis), &named->shape[axis]);
    named->rank = (uint32_t)rank;
    return !PyErr_Occurred();
}

static PyObject *create_named(PyObject *self, PyObject *arguments) {
    IN_USE struct connection *connection = connection_use(self);
    gpujob_named named = {0};
    const char *name;
    long long group;
    int rounded;
    if (!connection || !PyArg_ParseTuple(arguments, "siO&iLp", &name, &named.type, as_shape, &named,
                                         &named.mode, &group, &rounded))
        return NULL;
    if (strlen(name) >= sizeof named.name)
        return raise_invalid("a buffer's name has at most 255 bytes");
    if (group < -1 || group > UINT32_MAX)
        return raise_invalid("the group is not a valid group id");
    memcpy(named.name, name, strlen(name));
    named.rounded = rounded;
    named.has_group = group != -1;
    named.group = (uint32_t)group;
    gpujob_buffer *handle = NULL;
    gpujob_status status = UNLOCKED(gpujob_named_create(connection->handle, &named, &handle));
    return buffer_wrap(status, handle);
}

static PyObject *open_named(PyObject *self, PyObject *object) {
    IN_USE struct connection *connection = connection_use(self);
    const char *name;
    if (!connection || !as_text(object, &name))
        return NULL;
    gpujob_buffer *handle = NULL;
    gpujob_status status = UNLOCKED(gpujob_named_open(connection->handle, name, &handle));
    return buffer_wrap(status, handle);
}

static PyObject *call_on_name(PyObject *self, PyObject *object,
                              gpujob_status (*call)(gpujob *, const char *)) {
    IN_USE struct connection *connection = connection_use(self);
    const char *name;
    if (!connection || !as_text(object, &name) || !queue_flush(connection) ||
        !succeeded(UNLOCKED(call(connection->handle, name))))
        return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *accept_named(PyObject *self, PyObject *name) {
    return call_on_name(self, name, gpujob_named_accept);
}

static PyObject *remove_named(PyObject *self, PyObject *name) {
    return call_on_name(self, name, gpujob_named_remove);
}

/* (descriptor, bytes) of a named buffer */
static PyObject *export(PyObject *self, PyObject *arguments) {
    IN_USE struct connection *connection = connection_use(self);
    struct buffer *buffer;
    int descriptor;
    uint64_t bytes;
    if (!connection || !PyArg_ParseTuple(arguments, "O!", core.buffer_type, &buffer) ||
        !succeeded(UNLOCKED(gpujob_named_export(buffer->handle, &descriptor, &bytes))))
        return NULL;
    return Py_BuildValue("iK", descriptor, bytes);
}

static PyObject *describe_device(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    IN_USE struct connection *connection = connection_use(self);
    if (!connection)
        return NULL;
    gpujob_device device;
    gil_release();
    gpujob_describe_device(connection->handle, &device);
    gil_retake();
    return Py_BuildValue("ssy#", device.backend, device.name, device.uuid,
                         (Py_ssize_t)sizeof device.uuid);
}

static PyObject *report(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    IN_USE struct connection *connection = connection_use(self);
    char *json = NULL;
    bool reported = connection && succeeded(UNLOCKED(gpujob_report(connection->handle, &json)));
    PyObject *bytes = reported ? PyBytes_FromString(json) : NULL;
    free(json);
    return bytes;
}

static PyMethodDef methods[] = {
    {"drain", drain_method, METH_NOARGS, NULL},
    {"await_host_writes", await_host_writes, METH_NOARGS, NULL},
    {"close", close_method, METH_NOARGS, NULL},
    {"disown", disown, METH_NOARGS, NULL},
    {"take_callbacks", take_callbacks, METH_NOARGS, NULL},
    {"host_buffer", host_buffer, METH_O, NULL},
    {"device_buffer", device_buffer, METH_O, NULL},
    {"create_named", create_named, METH_VARARGS, NULL},
    {"open_named", open_named, METH_O, NULL},
    {"accept_named", accept_named, METH_O, NULL},
    {"remove_named", remove_named, METH_O, NULL},
    {"export", export, METH_VARARGS, NULL},
    {"describe_device", describe_device, METH_NOARGS, NULL},
    {"report", report, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyMemberDef members[] = {
    {"closed", T_BOOL, offsetof(struct connection, closed), READONLY, NULL},
    {"caller", T_ULONG, offsetof(struct connection, caller), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_init, connection_init},
    {Py_tp_dealloc, connection_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0, NULL},
};

PyType_Spec connection_spec = {"gpujob._core.Connection", sizeof(struct connection), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
