#include "buffer.h"
#include "shortcut_kinds.h"

/* Turns the input's shape into the result's. */
static bool take_axis(gpujob_job *job, PyObject *given, struct call_shape *shape) {
    if (is_none(given)) {
        shape->rank = 0;
        return true;
    }
    long number = PyLong_CheckExact(given) ? PyLong_AsLong(given) : shape->rank;
    if (number < -shape->rank || number >= shape->rank || PyErr_Occurred())
        return false;
    int axis = (int)(number < 0 ? number + shape->rank : number);
    job->outer = shape_product(shape, 0, axis);
    job->length = shape->extents[axis];
    job->inner = shape_product(shape, axis + 1, shape->rank);
    for (shape->rank--; axis < shape->rank; axis++)
        shape->extents[axis] = shape->extents[axis + 1];
    return true;
}

/* `given` has the axis, `to` and `out`. */
static bool take_result(struct call_plan *plan, PyObject *const *given, gpujob_type values,
                        struct call_shape *shape) {
    enum { AXIS, TO, OUT };
    gpujob_job *job = &plan->jobs->fields;
    gpujob_type type = is_none(given[OUT]) ? gpujob_result_type(job->op, values) : GPUJOB_NO_TYPE;
    if (!take_axis(job, given[AXIS], shape) || !take_type(given[TO], &type))
        return false;
    if (!is_none(given[OUT]) || shape->rank)
        return (plan->value.object = take_output(plan->jobs, ROLE_OUTPUT, given[OUT], type, shape));
    job->output = gpujob_plain(&plan->value.scalar_bits, type, 1);
    plan->value.object = Py_XNewRef(dtype_of_type(type));
    /* NumPy makes a scalar of a record only from an array. */
    return plan->value.object && ((PyArray_Descr *)plan->value.object)->type_num != NPY_VOID;
}

static bool plan_reduce(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAY, OP, RESULT };
    const gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape;
    return take_array(plan->jobs, ROLE_INPUT, given[ARRAY], &shape) &&
           take_op(plan->jobs, given[OP]) && job->op != GPUJOB_STATS &&
           take_result(plan, given + RESULT, job->input.type, &shape);
}

static bool take_pair(struct call_plan *plan, PyObject *const *pair, PyObject *const *result) {
    const gpujob_job *job = &plan->jobs->fields;
    struct call_shape shape;
    return take_array(plan->jobs, ROLE_INPUT, pair[0], &shape) &&
           take_alike(plan->jobs, ROLE_AUX, pair[1], &shape) &&
           take_result(plan, result, gpujob_joint_type(job->input.type, job->aux.type), &shape);
}

static bool plan_reduce_pairs(struct call_plan *plan, PyObject *const *given) {
    enum { A, B, OP, RESULT };
    return take_op(plan->jobs, given[OP]) && op_takes_pairs((int)plan->jobs->fields.op) &&
           take_pair(plan, given, given + RESULT);
}

static bool plan_dot(struct call_plan *plan, PyObject *const *given) {
    enum { A, B, RESULT };
    plan->jobs->fields.op = GPUJOB_DOT;
    return take_pair(plan, given, given + RESULT);
}

/* The usual type of the jobs' results, if they all have the same. */
static gpujob_type common_result_type(const struct call_plan *plan) {
    gpujob_op op = plan->jobs->fields.op;
    gpujob_type type = gpujob_result_type(op, plan->jobs->fields.input.type);
    for (size_t i = 1; i < plan->count; i++)
        if (gpujob_result_type(op, plan->jobs[i].fields.input.type) != type)
            return GPUJOB_NO_TYPE;
    return type;
}

static bool plan_reduce_each(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAYS, OP, TO, OUT };
    if (!take_op(plan->jobs, given[OP]) || plan->jobs->fields.op == GPUJOB_STATS)
        return false;
    OWNED PyObject *arrays = take_list(plan, given[ARRAYS]);
    if (!arrays)
        return false;
    struct call_shape shape;
    for (size_t i = 0; i < plan->count; i++)
        if (!take_array(&plan->jobs[i], ROLE_INPUT, item_at(arrays, (Py_ssize_t)i), &shape))
            return false;
    gpujob_type type = is_none(given[OUT]) ? common_result_type(plan) : GPUJOB_NO_TYPE;
    shape = (struct call_shape){1, {(npy_intp)plan->count}};
    if (!take_type(given[TO], &type) ||
        !(plan->value.object = take_output(plan->jobs, ROLE_OUTPUT, given[OUT], type, &shape)))
        return false;
    jobs_share_output(plan->jobs, plan->count);
    return true;
}

struct shortcut REDUCTION_SHORTCUTS[] = {
    {"reduce", GPUJOB_REDUCE, 2, plan_reduce, {"array", "op", "axis", "to", "out"}, NULL},
    {"dot", GPUJOB_REDUCE, 2, plan_dot, {"a", "b", "axis", "to", "out"}, NULL},
    {"reduce_pairs",
     GPUJOB_REDUCE,
     3,
     plan_reduce_pairs,
     {"a", "b", "op", "axis", "to", "out"},
     NULL},
    {"reduce_each", GPUJOB_REDUCE, 2, plan_reduce_each, {"arrays", "op", "to", "out"}, NULL},
    {0},
};
