#include "errors.h"

PyObject *exception_for(const gpujob_result *failure) {
    /* A collection of garbage may call the library, and so replace gpujob_error(). */
    gpujob_result kept = *failure;
    char number[GPUJOB_NUMBER_TEXT_SIZE] = "0";
    if (kept.bad_count && kept.first_bad_type)
        gpujob_format_number(number, kept.first_bad_type, kept.first_bad_bits);
    return CALL_HOOK("from_result", "ysss(KKKss)(iyy)", kept.message,
                     gpujob_status_name(kept.status), gpujob_stage_name(kept.stage),
                     gpujob_effect_name(kept.effect), kept.bad_count, kept.first_bad_index,
                     kept.first_bad_bits, gpujob_type_name(kept.first_bad_type), number,
                     kept.device_code, kept.device_name, kept.device_text);
}

PyObject *raise_failure(const gpujob_result *failure) {
    OWNED PyObject *exception = PyErr_Occurred() ? NULL : exception_for(failure);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return NULL;
}

PyObject *raise_invalid(const char *format, ...) {
    gpujob_result failure = {
        .status = GPUJOB_INVALID, .stage = GPUJOB_STAGE_VALIDATE, .effect = GPUJOB_DID_NOT_RUN};
    va_list values;
    va_start(values, format);
    vsnprintf(failure.message, sizeof failure.message, format, values);
    va_end(values);
    return raise_failure(&failure);
}

PyObject *raise_timed_out(gpujob_effect effect, const char *message) {
    gpujob_result failure = {.status = GPUJOB_TIMED_OUT, .effect = effect};
    snprintf(failure.message, sizeof failure.message, "%s", message);
    return raise_failure(&failure);
}

bool succeeded(gpujob_status status) {
    if (status != GPUJOB_OK)
        raise_failure(gpujob_error());
    return !PyErr_Occurred();
}

int as_text(PyObject *object, void *text) {
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(object, &size);
    if (bytes && strlen(bytes) == (size_t)size) {
        *(const char **)text = bytes;
        return true;
    }
    PyErr_Clear();
    PyErr_Format(PyUnicode_Check(object) ? PyExc_ValueError : PyExc_TypeError,
                 "expected a name or other text, not %R", object);
    return false;
}

int as_unsigned(PyObject *object, void *value) {
    OWNED PyObject *integer = PyNumber_Index(object);
    if (!integer)
        return false;
    *(uint64_t *)value = PyLong_AsUnsignedLongLong(integer);
    return !PyErr_Occurred();
}

/* None leaves the value as it is. */
int as_seconds(PyObject *object, void *seconds) {
    if (object == Py_None)
        return true;
    *(double *)seconds = PyFloat_AsDouble(object);
    if (!(*(double *)seconds >= 0))
        raise_invalid("a timeout is a number of seconds, and not negative");
    return !PyErr_Occurred();
}

struct exception exception_put_aside(void) {
    struct exception exception;
    PyErr_Fetch(&exception.type, &exception.value, &exception.traceback);
    return exception;
}

void exception_restore(struct exception *exception) {
    if (exception->type)
        PyErr_Restore(exception->type, exception->value, exception->traceback);
}
