/* A job's keyword arguments. */
#pragma once

#include "core.h"

/* A plain one means no more than a field of the job, and so leaves the result's form alone. */
bool option_parse(const char *name, PyObject *value, gpujob_job *job, bool only_plain);
