#include "shortcut.h"

#include "buffer.h"
#include "options.h"

enum { MOST_PARAMETERS = 5 };

struct call_shape {
    int rank;
    npy_intp extents[GPUJOB_MAX_RANK];
};

static npy_intp product(const struct call_shape *shape, int first, int end) {
    return PyArray_MultiplyList(shape->extents + first, end - first);
}

static bool are_equal(const struct call_shape *a, const struct call_shape *b) {
    return a->rank == b->rank && !memcmp(a->extents, b->extents, a->rank * sizeof *a->extents);
}

/* Also gives its shape. */
static bool take_array(struct call_plan *plan, enum role role, PyObject *array,
                       struct call_shape *shape) {
    bool is_numpy = array && PyArray_CheckExact(array);
    if (!array || !(is_numpy || is_slice(array)) || !job_set_operand(plan->jobs, role, array))
        return false;
    PyObject *extents = is_numpy ? NULL : ((struct slice *)array)->shape;
    shape->rank = is_numpy ? PyArray_NDIM((PyArrayObject *)array) : (int)PyTuple_Size(extents);
    for (int axis = 0; axis < shape->rank && axis < GPUJOB_MAX_RANK; axis++)
        shape->extents[axis] = is_numpy ? PyArray_DIM((PyArrayObject *)array, axis)
                                        : PyLong_AsSsize_t(PyTuple_GetItem(extents, axis));
    return shape->rank <= GPUJOB_MAX_RANK && !plan->jobs->indirect;
}

static bool take_alike(struct call_plan *plan, enum role role, PyObject *array,
                       const struct call_shape *wanted) {
    struct call_shape shape;
    return take_array(plan, role, array, &shape) && are_equal(&shape, wanted);
}

static bool take_number(struct call_plan *plan, PyObject *value) {
    return value && (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) &&
           job_set_operand(plan->jobs, ROLE_INPUT, value);
}

static bool take_op(struct call_plan *plan, PyObject *name) {
    return name && name != Py_None && job_set_op(plan->jobs, name);
}

/* Returns `out` if it suits, or a new array. `dtype` may be NULL for whatever `out` has. */
static PyObject *take_output(struct call_plan *plan, enum role role, PyObject *out, PyObject *dtype,
                             const struct call_shape *wanted) {
    OWNED PyObject *array = Py_XNewRef(out);
    if (!out && dtype)
        array = PyArray_SimpleNewFromDescr(wanted->rank, wanted->extents,
                                           (PyArray_Descr *)Py_NewRef(dtype));
    struct call_shape shape;
    bool suits = take_array(plan, role, array, &shape) &&
                 (!dtype || job_array(plan->jobs, role)->type == type_of_dtype(dtype)) &&
                 (are_equal(&shape, wanted) ||
                  (shape.rank == 1 && shape.extents[0] == product(wanted, 0, wanted->rank)));
    return suits ? Py_NewRef(array) : NULL;
}

/* Leaves `dtype` as it is without a `to`. */
static bool take_type(PyObject *to, PyObject **dtype) {
    return !to || to == Py_None || (*dtype = PyDict_GetItemWithError(core.known_types, to));
}

static bool plan_convert(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAY, TO, OUT };
    struct call_shape shape;
    PyObject *dtype = NULL;
    return take_array(plan, ROLE_INPUT, given[ARRAY], &shape) && take_type(given[TO], &dtype) &&
           (plan->value.object = take_output(plan, ROLE_OUTPUT, given[OUT], dtype, &shape));
}

static bool plan_fill(struct call_plan *plan, PyObject *const *given) {
    enum { TARGET, VALUE };
    struct call_shape shape;
    plan->value.object = Py_XNewRef(given[TARGET]);
    return take_number(plan, given[VALUE]) && take_array(plan, ROLE_OUTPUT, given[TARGET], &shape);
}

/* Turns the input's shape into the result's. */
static bool take_axis(gpujob_job *job, PyObject *given, struct call_shape *shape) {
    if (!given) {
        shape->rank = 0;
        return true;
    }
    long number = PyLong_CheckExact(given) ? PyLong_AsLong(given) : shape->rank;
    if (number < -shape->rank || number >= shape->rank || PyErr_Occurred())
        return false;
    int axis = (int)(number < 0 ? number + shape->rank : number);
    job->outer = product(shape, 0, axis);
    job->length = shape->extents[axis];
    job->inner = product(shape, axis + 1, shape->rank);
    for (shape->rank--; axis < shape->rank; axis++)
        shape->extents[axis] = shape->extents[axis + 1];
    return true;
}

static bool take_result(struct call_plan *plan, PyObject *const *given, gpujob_type values,
                        struct call_shape *shape) {
    enum { AXIS = 2, TO, OUT };
    gpujob_job *job = &plan->jobs->fields;
    PyObject *dtype = NULL;
    if (!take_axis(job, given[AXIS], shape) || !take_type(given[TO], &dtype))
        return false;
    if (!given[OUT]) {
        OWNED PyObject *usual = PyLong_FromLong(gpujob_result_type(job->op, values));
        dtype = dtype ? dtype : PyDict_GetItem(core.dtypes, usual);
        if (!dtype || ((PyArray_Descr *)dtype)->type_num == NPY_VOID)
            return false; /* ml_dtypes may have a better one */
    }
    if (given[OUT] || shape->rank)
        return (plan->value.object = take_output(plan, ROLE_OUTPUT, given[OUT], dtype, shape));
    plan->value.object = Py_NewRef(dtype);
    job->output = gpujob_plain(&plan->value.scalar_bits, type_of_dtype(dtype), 1);
    return true;
}

static bool plan_reduce(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAY, OP };
    const gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape;
    return take_array(plan, ROLE_INPUT, given[ARRAY], &shape) && take_op(plan, given[OP]) &&
           job->op != GPUJOB_STATS && take_result(plan, given, job->input.type, &shape);
}

static bool plan_dot(struct call_plan *plan, PyObject *const *given) {
    gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape;
    job->op = GPUJOB_DOT;
    return take_array(plan, ROLE_INPUT, given[0], &shape) &&
           take_alike(plan, ROLE_AUX, given[1], &shape) &&
           take_result(plan, given, gpujob_joint_type(job->input.type, job->aux.type), &shape);
}

static bool plan_atomic(struct call_plan *plan, PyObject *const *given) {
    enum { TARGET, OP, INDEX, VALUES };
    struct call_shape target, updates;
    plan->value.object = Py_XNewRef(given[TARGET]);
    return take_op(plan, given[OP]) && plan->jobs->fields.op != GPUJOB_CAS &&
           take_array(plan, ROLE_INDEX, given[INDEX], &updates) && updates.rank == 1 &&
           take_array(plan, ROLE_OUTPUT, given[TARGET], &target) &&
           (take_number(plan, given[VALUES]) ||
            (!PyErr_Occurred() && take_alike(plan, ROLE_INPUT, given[VALUES], &updates)));
}

static bool is_word(PyObject *object, const char *word) {
    return PyUnicode_Check(object) && !PyUnicode_CompareWithASCIIString(object, word);
}

static bool plan_quantize(struct call_plan *plan, PyObject *const *given) {
    enum { MATRIX, BY, OUT, SCALES_OUT };
    gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape, grid = {0};
    if (!take_array(plan, ROLE_INPUT, given[MATRIX], &shape) || shape.rank != 2)
        return false;
    job->op = GPUJOB_QUANTIZE;
    job->outer = shape.extents[0];
    job->length = shape.extents[1];
    job->inner = 1;
    if (given[BY] && is_word(given[BY], "row")) {
        job->tile_rows = 1;
        grid = (struct call_shape){2, {shape.extents[0], 1}};
    } else if (given[BY] && !is_word(given[BY], "tensor")) {
        return false;
    }
    PyObject *fp8 = PyDict_GetItemString(core.known_types, "e4m3fn");
    PyObject *f32 = fp8 ? PyDict_GetItemString(core.known_types, "f32") : NULL;
    OWNED PyObject *scales =
        f32 ? take_output(plan, ROLE_AUX, given[SCALES_OUT], f32, &grid) : NULL;
    OWNED PyObject *values =
        scales ? take_output(plan, ROLE_OUTPUT, given[OUT], fp8, &shape) : NULL;
    return values && (plan->value.object = PyTuple_Pack(2, values, scales));
}

static struct shortcut {
    const char *name;
    gpujob_kind kind;
    int positional; /* how many of its parameters can be given so */
    const char *parameters[MOST_PARAMETERS];
    bool (*plan)(struct call_plan *plan, PyObject *const *given); /* NULL where left out */
    PyObject *planner;
} shortcuts[] = {
    {"reduce", GPUJOB_REDUCE, 2, {"array", "op", "axis", "to", "out"}, plan_reduce, NULL},
    {"convert", GPUJOB_CONVERT, 2, {"array", "to", "out"}, plan_convert, NULL},
    {"fill", GPUJOB_FILL, 2, {"target", "value"}, plan_fill, NULL},
    {"atomic", GPUJOB_ATOMIC, 4, {"target", "op", "index", "values"}, plan_atomic, NULL},
    {"dot", GPUJOB_REDUCE, 2, {"a", "b", "axis", "to", "out"}, plan_dot, NULL},
    {"quantize", GPUJOB_SCALE, 2, {"matrix", "by", "out", "scales_out"}, plan_quantize, NULL},
    {0},
};

PyObject *shortcut_register(PyObject *Py_UNUSED(module), PyObject *planner) {
    OWNED PyObject *name = PyObject_GetAttrString(planner, "__name__");
    for (struct shortcut *shortcut = shortcuts; name && shortcut->name; shortcut++)
        if (is_word(name, shortcut->name))
            return Py_NewRef(shortcut->planner = Py_NewRef(planner));
    return PyErr_Format(PyExc_LookupError, "%R has no shortcut", planner);
}

static bool plan_call(struct call_plan *plan, const struct shortcut *shortcut, PyObject *arguments,
                      PyObject *keywords) {
    PyObject *given[MOST_PARAMETERS] = {0}, *key, *value;
    Py_ssize_t count = PyTuple_Size(arguments);
    if (count > shortcut->positional)
        return false;
    plan->jobs->fields.kind = shortcut->kind;
    for (Py_ssize_t place = 0; place < count; place++)
        given[place] = PyTuple_GetItem(arguments, place);
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        Py_ssize_t place = count;
        while (name && place < MOST_PARAMETERS &&
               !(shortcut->parameters[place] && same_name(name, shortcut->parameters[place])))
            place++;
        if (!name ||
            (place == MOST_PARAMETERS && !option_parse(name, value, &plan->jobs->fields, true)))
            return false;
        /* None is the default of each parameter that can only be named. */
        if (place < MOST_PARAMETERS && (value != Py_None || place < shortcut->positional))
            given[place] = value;
    }
    return shortcut->plan(plan, given);
}

bool shortcut_take(struct call_plan *plan, PyObject *planner, PyObject *arguments,
                   PyObject *keywords) {
    const struct shortcut *shortcut = shortcuts;
    while (shortcut->name && shortcut->planner != planner)
        shortcut++;
    if (!shortcut->name)
        return false;
    if (plan_call(plan, shortcut, arguments, keywords))
        return true;
    if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    plan_clear(plan);
    plan_init(plan);
    return false;
}
