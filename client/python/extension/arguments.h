/* How a shortcut reads a call's arguments. An argument is NULL where it was left out. False, or
 * NULL, leaves the call to the planner in Python, and may come with or without an exception. */
#pragma once

#include "plan.h"

struct call_shape {
    int rank;
    npy_intp extents[GPUJOB_MAX_RANK];
};

static inline npy_intp shape_product(const struct call_shape *shape, int first, int end) {
    return PyArray_MultiplyList(shape->extents + first, end - first);
}

static inline bool is_none(PyObject *given) { return !given || given == Py_None; }

static inline bool is_word(PyObject *given, const char *word) {
    return PyUnicode_Check(given) && !PyUnicode_CompareWithASCIIString(given, word);
}

/* Of a list or a tuple; and -1 for anything else. */
static inline Py_ssize_t count_items(PyObject *given) {
    return PyTuple_CheckExact(given)  ? PyTuple_Size(given)
           : PyList_CheckExact(given) ? PyList_Size(given)
                                      : -1;
}

static inline PyObject *item_at(PyObject *items, Py_ssize_t place) {
    return (PyTuple_CheckExact(items) ? PyTuple_GetItem : PyList_GetItem)(items, place);
}

/* Also gives its shape. */
bool take_array(struct planned_job *job, enum role role, PyObject *array, struct call_shape *shape);
bool take_alike(struct planned_job *job, enum role role, PyObject *array,
                const struct call_shape *wanted);

/* Returns `out` if it suits, or a new array. With no `type`, `out` may have any. */
PyObject *take_output(struct planned_job *job, enum role role, PyObject *out, gpujob_type type,
                      const struct call_shape *wanted);

/* Turns a plan's one job, which has no operands yet, into one for each item of a list. Returns the
 * items as a tuple, which no other thread can change. */
PyObject *take_list(struct call_plan *plan, PyObject *list);

bool take_number(struct planned_job *job, PyObject *value); /* as the input */
bool take_op(struct planned_job *job, PyObject *name);

/* These leave the result as it is where the argument was left out, or a type is None. */
bool take_type(PyObject *to, gpujob_type *type);
bool take_truth(PyObject *given, bool *truth);

/* A number that an f64 holds. */
bool take_real(PyObject *given, double *real);
