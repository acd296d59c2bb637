#include "shortcut.h"

#include "buffer.h"
#include "options.h"

struct call_shape {
    int rank;
    npy_intp extents[GPUJOB_MAX_RANK];
};

static bool take_array(struct planned_job *job, enum role role, PyObject *array) {
    return (PyArray_CheckExact(array) || is_slice(array)) && job_set_operand(job, role, array) &&
           !job->indirect;
}

static bool get_shape(PyObject *array, struct call_shape *shape) {
    bool is_numpy = PyArray_CheckExact(array);
    PyObject *extents = is_numpy ? NULL : ((struct slice *)array)->shape;
    shape->rank = is_numpy ? PyArray_NDIM((PyArrayObject *)array) : (int)PyTuple_Size(extents);
    for (int axis = 0; axis < shape->rank && axis < GPUJOB_MAX_RANK; axis++)
        shape->extents[axis] = is_numpy ? PyArray_DIM((PyArrayObject *)array, axis)
                                        : PyLong_AsSsize_t(PyTuple_GetItem(extents, axis));
    return shape->rank <= GPUJOB_MAX_RANK;
}

static bool take_out(struct call_plan *plan, PyObject *out, const struct call_shape *wanted) {
    struct call_shape shape;
    plan->value.object = Py_NewRef(out);
    return take_array(plan->jobs, ROLE_OUTPUT, out) && get_shape(out, &shape) &&
           shape.rank == wanted->rank &&
           !memcmp(shape.extents, wanted->extents, shape.rank * sizeof *shape.extents);
}

static bool plan_convert(struct call_plan *plan, PyObject *array, PyObject *to, PyObject *out) {
    struct call_shape shape;
    if (!take_array(plan->jobs, ROLE_INPUT, array) || !get_shape(array, &shape) || !to == !out)
        return false;
    if (out)
        return take_out(plan, out, &shape);
    PyObject *dtype = PyDict_GetItemWithError(core.known_types, to);
    if (dtype)
        plan->value.object = PyArray_SimpleNewFromDescr(shape.rank, shape.extents,
                                                        (PyArray_Descr *)Py_NewRef(dtype));
    return plan->value.object && take_array(plan->jobs, ROLE_OUTPUT, plan->value.object);
}

static bool plan_fill(struct call_plan *plan, PyObject *target, PyObject *value) {
    plan->value.object = Py_NewRef(target);
    return (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) &&
           job_set_operand(plan->jobs, ROLE_INPUT, value) &&
           take_array(plan->jobs, ROLE_OUTPUT, target);
}

static bool plan_reduce(struct call_plan *plan, PyObject *array, PyObject *op, PyObject *out) {
    gpujob_job *job = &plan->jobs->fields;
    if (!take_array(plan->jobs, ROLE_INPUT, array) || !job_set_op(plan->jobs, op) || !job->op ||
        job->op == GPUJOB_STATS)
        return false;
    if (out)
        return take_out(plan, out, &(struct call_shape){0});
    gpujob_type type = gpujob_result_type(job->op, job->input.type);
    OWNED PyObject *code = PyLong_FromLong(type);
    PyObject *dtype = PyDict_GetItem(core.dtypes, code);
    if (!dtype || ((PyArray_Descr *)dtype)->type_num == NPY_VOID)
        return false;
    plan->value.object = Py_NewRef(dtype);
    job->output = gpujob_plain(&plan->value.scalar_bits, type, 1);
    return true;
}

static bool take_keywords(gpujob_job *job, PyObject *keywords, PyObject **out) {
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (name && !strcmp(name, "out") && job->kind != GPUJOB_FILL)
            *out = value;
        else if (!name || !option_parse(name, value, job, true))
            return false;
    }
    return true;
}

static bool plan_call(struct call_plan *plan, gpujob_kind kind, PyObject *arguments,
                      PyObject *keywords) {
    Py_ssize_t count = PyTuple_Size(arguments);
    PyObject *out = NULL;
    plan->jobs->fields.kind = kind;
    if (count < 1 || count > 2 || !take_keywords(&plan->jobs->fields, keywords, &out))
        return false;
    PyObject *array = PyTuple_GetItem(arguments, 0);
    PyObject *second = count == 2 ? PyTuple_GetItem(arguments, 1) : NULL;
    if (kind == GPUJOB_CONVERT)
        return plan_convert(plan, array, second, out);
    return second && (kind == GPUJOB_FILL ? plan_fill(plan, array, second)
                                          : plan_reduce(plan, array, second, out));
}

bool shortcut_take(struct call_plan *plan, PyObject *planner, PyObject *arguments,
                   PyObject *keywords) {
    PyObject *kind = PyDict_GetItem(core.shortcuts, planner);
    if (!kind)
        return false;
    if (plan_call(plan, (gpujob_kind)PyLong_AsLong(kind), arguments, keywords))
        return true;
    if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    plan_clear(plan);
    plan_init(plan);
    return false;
}
