/* A job's keyword arguments. */
#pragma once

#include "core.h"

/* Most names differ at once, and need no call. */
static inline bool same_name(const char *a, const char *b) { return *a == *b && !strcmp(a, b); }

/* A plain one means no more than a field of the job, and so leaves the result's form alone. */
bool option_parse(const char *name, PyObject *value, gpujob_job *job, bool only_plain);
