/* gpujob._core, in Python's stable ABI. A file calls only those in the rows below it:
 *
 *   module
 *   call, connection, dlpack    what Python calls
 *   shortcut, shortcut_*        the commonest calls' plans
 *   future, single              a job in flight; a job that runs to its end in the calling thread
 *   queue, holds, local         sending and collecting; order among threads; the CPU kernels
 *   submission, arguments       jobs until their outcome is seen; what a shortcut is given
 *   plan                        the jobs of one call
 *   options, buffer             their fields and operands
 *   errors, waiting
 *
 * The GIL guards all state here, so a KeyboardInterrupt can never leave a lock taken. It is
 * released around every library call that can wait. A function that returns false or NULL has set
 * an exception, unless it says otherwise. */
#pragma once

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gpujob_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <stdio.h>
#include <stdlib.h>

#include "gpujob.h"
#include "proto/job.h"
#include "proto/ranges.h"

/* What the module sets up as it loads. Python fills the containers. */
extern struct core {
    PyTypeObject *connection_type, *buffer_type, *slice_type, *future_type;
    PyObject *type_codes;  /* from NumPy's dtypes to gpujob_type */
    PyObject *known_types; /* from whatever has named a type so far to its dtype */
    PyObject *connections; /* those of the package's own functions, by endpoint */
    PyObject *known_ops;   /* from whatever has named an operation so far to its gpujob_op */
    PyObject *mapped;      /* a sorted list of (begin, end): where named arrays are mapped */
    PyObject *hooks;       /* the Python functions that the extension may call, by name */
    bool is_worker;        /* this process may be ended without warning */
    bool one_thread;       /* for its in-process jobs */
} core;

bool import_numpy(void);

static inline void release_reference(PyObject **object) { Py_XDECREF(*object); }
#define OWNED __attribute__((cleanup(release_reference)))

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

/* The end of every tp_dealloc. */
static inline void free_instance(void *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

#define CALL_HOOK(name, ...)                                                                       \
    PyObject_CallFunction(PyDict_GetItemString(core.hooks, name), __VA_ARGS__)
