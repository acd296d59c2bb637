#include "arguments.h"

#include <math.h>

#include "buffer.h"

static bool are_equal(const struct call_shape *a, const struct call_shape *b) {
    return a->rank == b->rank && !memcmp(a->extents, b->extents, a->rank * sizeof *a->extents);
}

bool take_array(struct planned_job *job, enum role role, PyObject *array,
                struct call_shape *shape) {
    bool is_numpy = array && PyArray_CheckExact(array);
    if (!array || !(is_numpy || is_slice(array)) || !job_set_operand(job, role, array))
        return false;
    PyObject *extents = is_numpy ? NULL : ((struct slice *)array)->shape;
    shape->rank = is_numpy ? PyArray_NDIM((PyArrayObject *)array) : (int)PyTuple_Size(extents);
    for (int axis = 0; axis < shape->rank && axis < GPUJOB_MAX_RANK; axis++)
        shape->extents[axis] = is_numpy ? PyArray_DIM((PyArrayObject *)array, axis)
                                        : PyLong_AsSsize_t(PyTuple_GetItem(extents, axis));
    return shape->rank <= GPUJOB_MAX_RANK && !job->indirect;
}

bool take_alike(struct planned_job *job, enum role role, PyObject *array,
                const struct call_shape *wanted) {
    struct call_shape shape;
    return take_array(job, role, array, &shape) && are_equal(&shape, wanted);
}

static PyObject *new_array(gpujob_type type, const struct call_shape *shape) {
    PyObject *dtype = dtype_of_type(type);
    return dtype ? PyArray_SimpleNewFromDescr(shape->rank, shape->extents,
                                              (PyArray_Descr *)Py_NewRef(dtype))
                 : NULL;
}

PyObject *take_output(struct planned_job *job, enum role role, PyObject *out, gpujob_type type,
                      const struct call_shape *wanted) {
    OWNED PyObject *array = is_none(out) ? new_array(type, wanted) : Py_NewRef(out);
    struct call_shape shape;
    bool suits = take_array(job, role, array, &shape) &&
                 (!type || job_array(job, role)->type == type) &&
                 (are_equal(&shape, wanted) ||
                  (shape.rank == 1 && shape.extents[0] == shape_product(wanted, 0, wanted->rank)));
    return suits ? Py_NewRef(array) : NULL;
}

PyObject *take_list(struct call_plan *plan, PyObject *list) {
    OWNED PyObject *items = list && count_items(list) >= 0 ? PySequence_Tuple(list) : NULL;
    size_t count = items ? PyTuple_Size(items) : 0;
    return count && plan_repeat(plan, count, 0) ? Py_NewRef(items) : NULL;
}

bool take_number(struct planned_job *job, PyObject *value) {
    return value && (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) &&
           job_set_operand(job, ROLE_INPUT, value);
}

bool take_op(struct planned_job *job, PyObject *name) {
    return !is_none(name) && job_set_op(job, name);
}

bool take_type(PyObject *to, gpujob_type *type) {
    if (is_none(to))
        return true;
    PyObject *dtype = PyDict_GetItemWithError(core.known_types, to);
    return dtype && (*type = type_of_dtype(dtype));
}

bool take_truth(PyObject *given, bool *truth) {
    if (given)
        *truth = given == Py_True;
    return !given || PyBool_Check(given);
}

bool take_real(PyObject *given, double *real) {
    if (PyLong_CheckExact(given))
        return fabs(*real = PyLong_AsDouble(given)) < 0x1p53 && !PyErr_Occurred();
    if (!PyFloat_CheckExact(given) && !Py_IS_TYPE(given, &PyDoubleArrType_Type) &&
        !Py_IS_TYPE(given, &PyFloatArrType_Type))
        return false;
    *real = PyFloat_AsDouble(given);
    return !PyErr_Occurred();
}
