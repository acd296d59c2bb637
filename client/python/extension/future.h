/* The base of Future: a submission, and the connection on which to wait for it. */
#pragma once

#include "queue.h"

struct future {
    PyObject ob_base;
    struct connection *connection;
    struct submission *submission; /* whoever creates the future sets it */
};

extern PyType_Spec future_spec;

/* `type` is core.future_type or derives from it. */
struct future *future_create(PyTypeObject *type, struct connection *connection);

/* Waits, then returns the value or raises the failure. */
PyObject *future_result(PyObject *future, PyObject *timeout);

/* For a destructor, which cannot raise. Ctrl-C is left for the program to meet next. */
void report_unraisable(void);
