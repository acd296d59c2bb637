/* The commonest calls, planned without running Python code: convert, fill and reduce of one whole
 * array. Whatever is unusual or wrong is left to the function of that name in Python. */
#pragma once

#include "plan.h"

/* Fills a blank plan. False, with no exception, where there is no shortcut. */
bool shortcut_take(struct call_plan *plan, PyObject *planner, PyObject *arguments,
                   PyObject *keywords);
