/* The two ways to call a job, as functions of the module. The last three arguments of each are the
 * Python function that plans it, and that one's arguments and keywords. */
#pragma once

#include "core.h"

/* run(connection, ...) waits and returns the value. With None, the operands say where it runs. */
PyObject *call_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* submit(connection, future type, batch, in block, ...) returns a future. `batch` is None to send
 * it at once, or a list that keeps it. `in block` says that a with statement will wait for it. */
PyObject *call_submit(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* The connection that was given to the call which this thread is planning, or None. */
PyObject *call_planning_for(PyObject *module, PyObject *nothing);
