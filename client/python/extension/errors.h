/* Failures as exceptions, and the checks of simple arguments. */
#pragma once

#include "core.h"

PyObject *exception_for(const gpujob_result *failure);

/* These return NULL. An exception from a signal handler takes precedence. */
PyObject *raise_failure(const gpujob_result *failure);
__attribute__((format(printf, 1, 2))) PyObject *raise_invalid(const char *format, ...);
PyObject *raise_timed_out(gpujob_effect effect, const char *message);

/* Whether a library call succeeded and no signal handler raised. */
bool succeeded(gpujob_status status);

/* Converters for the "O&" format. */
int as_text(PyObject *object, void *text);
int as_unsigned(PyObject *object, void *value);
int as_seconds(PyObject *object, void *seconds);

/* Puts the current exception aside until the end of the scope, for clean-ups that run Python code.
 */
struct exception {
    PyObject *type, *value, *traceback;
};
struct exception exception_put_aside(void);
void exception_restore(struct exception *exception);
#define KEEP_EXCEPTION                                                                             \
    __attribute__((cleanup(exception_restore), unused)) struct exception kept_exception =          \
        exception_put_aside()
