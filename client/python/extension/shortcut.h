/* The commonest calls, planned without running Python code. Whatever is unusual or wrong is left to
 * the planner in Python, which is the reference. */
#pragma once

#include "plan.h"

/* The decorator of a planner that has a shortcut of its name. */
PyObject *shortcut_register(PyObject *module, PyObject *planner);

/* Fills a blank plan. False, with no exception, where there is no shortcut. */
bool shortcut_take(struct call_plan *plan, PyObject *planner, PyObject *arguments,
                   PyObject *keywords);
