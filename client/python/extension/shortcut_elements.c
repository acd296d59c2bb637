#include "shortcut_kinds.h"

/* Returns the result. */
static PyObject *take_convert(struct planned_job *job, PyObject *array, gpujob_type type,
                              PyObject *out) {
    struct call_shape shape;
    return take_array(job, ROLE_INPUT, array, &shape)
               ? take_output(job, ROLE_OUTPUT, out, type, &shape)
               : NULL;
}

static bool plan_convert(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAY, TO, OUT };
    gpujob_type type = GPUJOB_NO_TYPE;
    return take_type(given[TO], &type) &&
           (plan->value.object = take_convert(plan->jobs, given[ARRAY], type, given[OUT]));
}

static bool plan_convert_each(struct call_plan *plan, PyObject *const *given) {
    enum { ARRAYS, TO, OUT };
    gpujob_type type = GPUJOB_NO_TYPE;
    OWNED PyObject *arrays = take_list(plan, given[ARRAYS]);
    Py_ssize_t count = (Py_ssize_t)plan->count;
    bool has_out = !is_none(given[OUT]);
    if (!arrays || !take_type(given[TO], &type) || (has_out && count_items(given[OUT]) != count))
        return false;
    PyObject *results = plan->value.object = PySequence_List(has_out ? given[OUT] : arrays);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        PyObject *out = has_out ? PyList_GetItem(results, i) : NULL;
        PyObject *result = has_out && is_none(out)
                               ? NULL
                               : take_convert(&plan->jobs[i], item_at(arrays, i), type, out);
        if (!result || PyList_SetItem(results, i, result) < 0)
            return false;
    }
    return results;
}

static bool plan_fill(struct call_plan *plan, PyObject *const *given) {
    enum { TARGET, VALUE };
    struct call_shape shape;
    plan->value.object = Py_XNewRef(given[TARGET]);
    return take_number(plan->jobs, given[VALUE]) &&
           take_array(plan->jobs, ROLE_OUTPUT, given[TARGET], &shape);
}

struct shortcut ELEMENT_SHORTCUTS[] = {
    {"convert", GPUJOB_CONVERT, 2, plan_convert, {"array", "to", "out"}, NULL},
    {"fill", GPUJOB_FILL, 2, plan_fill, {"target", "value"}, NULL},
    {"convert_each", GPUJOB_CONVERT, 2, plan_convert_each, {"arrays", "to", "out"}, NULL},
    {0},
};
