/* The shortcuts, in a file for each of Python's modules of planners. */
#pragma once

#include "arguments.h"

enum { MOST_PARAMETERS = 7 };

struct shortcut {
    const char *name;
    gpujob_kind kind;
    int positional; /* how many of its parameters can be given so */
    bool (*plan)(struct call_plan *plan, PyObject *const *given); /* by the rules of arguments.h */
    const char *parameters[MOST_PARAMETERS];
    PyObject *planner; /* once it is registered */
};

/* Each ends with a blank one. */
extern struct shortcut ELEMENT_SHORTCUTS[], REDUCTION_SHORTCUTS[], ATOMIC_SHORTCUTS[],
    SCALING_SHORTCUTS[];
