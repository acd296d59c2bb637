#include "shortcut.h"

#include "options.h"
#include "shortcut_kinds.h"

static struct shortcut *const GROUPS[] = {REDUCTION_SHORTCUTS, ELEMENT_SHORTCUTS, ATOMIC_SHORTCUTS,
                                          SCALING_SHORTCUTS, NULL};

PyObject *shortcut_register(PyObject *Py_UNUSED(module), PyObject *planner) {
    OWNED PyObject *name = PyObject_GetAttrString(planner, "__name__");
    for (struct shortcut *const *group = GROUPS; name && *group; group++)
        for (struct shortcut *shortcut = *group; shortcut->name; shortcut++)
            if (is_word(name, shortcut->name))
                return Py_NewRef(shortcut->planner = Py_NewRef(planner));
    return PyErr_Format(PyExc_LookupError, "%R has no shortcut", planner);
}

static const struct shortcut *shortcut_of(const PyObject *planner) {
    for (struct shortcut *const *group = GROUPS; *group; group++)
        for (const struct shortcut *shortcut = *group; shortcut->name; shortcut++)
            if (shortcut->planner == planner)
                return shortcut;
    return NULL;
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
        if (place < MOST_PARAMETERS)
            given[place] = value;
    }
    return shortcut->plan(plan, given);
}

bool shortcut_take(struct call_plan *plan, PyObject *planner, PyObject *arguments,
                   PyObject *keywords) {
    const struct shortcut *shortcut = shortcut_of(planner);
    if (!shortcut)
        return false;
    if (plan_call(plan, shortcut, arguments, keywords))
        return true;
    if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    plan_clear(plan);
    plan_init(plan);
    return false;
}
