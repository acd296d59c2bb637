/* Memory as Python objects: the daemon's, and NumPy's. */
#pragma once

#include "core.h"

/* A gpujob_buffer, freed with its last reference. It does not keep its connection open. */
struct buffer {
    PyObject ob_base;
    gpujob_buffer *handle;
};

/* The base of DeviceArray, which sets these fields. */
struct slice {
    PyObject ob_base;
    PyObject *home; /* a list, [connection, buffer], that the array shares with its views */
    PyObject *shape, *dtype;
    gpujob_type type;
    unsigned long long offset, count;
};

extern PyType_Spec buffer_spec, slice_spec;

/* For the outcome of a call that makes a buffer. Takes over the handle, also on failure. */
PyObject *buffer_wrap(gpujob_status status, gpujob_buffer *handle);

static inline bool is_slice(PyObject *object) {
    return PyObject_TypeCheck(object, core.slice_type) && ((struct slice *)object)->home;
}

/* Borrowed. It may be closed, or None. */
static inline PyObject *slice_home(PyObject *slice) {
    return PyList_GetItem(((struct slice *)slice)->home, 0);
}

/* The buffer through which this connection reaches the slice. */
PyObject *slice_buffer_on(PyObject *slice, PyObject *connection);

/* What a NumPy array has its memory from, if that is no NumPy array; or NULL. */
PyObject *lender_of(PyObject *array);

static inline bool is_host_array(PyObject *array) {
    PyObject *lender = lender_of(array);
    return lender && Py_IS_TYPE(lender, core.buffer_type);
}

/* Where the mapping of a named array begins in which this NumPy array begins; or 0. */
uint64_t mapping_start(PyObject *array);

/* GPUJOB_NO_TYPE unless Python has given this very dtype a code. */
gpujob_type type_of_dtype(PyObject *dtype);

/* Borrowed. The dtype of a new array of this type. */
PyObject *dtype_of_type(gpujob_type type);

/* A list's shapes and the set of its dtypes; or None, unless it has only NumPy arrays and slices.
 */
PyObject *survey(PyObject *module, PyObject *list);

/* From the lowest byte of a NumPy array to its highest. */
struct wide_range bounds_of(PyObject *array);
