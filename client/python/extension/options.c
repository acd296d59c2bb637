#include "options.h"

#include <math.h>

#include "errors.h"

#define FIELD(name) #name, NUMBER, offsetof(gpujob_job, name)

static const struct option {
    const char *name;
    enum { ROUNDING, OVERFLOW_MODE, FORMAT_NAME, TIMEOUT, FLAG, NUMBER } form;
    unsigned detail; /* a flag, or a field's offset */
    bool is_plain;
} OPTIONS[] = {
    {"round", ROUNDING, 0, true},
    {"overflow", OVERFLOW_MODE, 0, true},
    {"timeout", TIMEOUT, 0, true},
    {"skip_nan", FLAG, GPUJOB_SKIP_NAN, true},
    {"relaxed", FLAG, GPUJOB_RELAXED, true},
    {FIELD(seed), true},
    {FIELD(base), true},
    {FIELD(ddof), true},
    {FIELD(stride), true},
    {FIELD(outer), false},
    {FIELD(length), false},
    {FIELD(inner), false},
    {FIELD(tile_rows), false},
    {FIELD(tile_columns), false},
    {"format", FORMAT_NAME, 0, false},
    {FIELD(flags), false},
    {"no_search", FLAG, GPUJOB_NO_SEARCH, false},
    {"bits", FLAG, GPUJOB_BITS, false},
    {"to_state", FLAG, GPUJOB_TO_STATE, false},
    {"from_states", FLAG, GPUJOB_FROM_STATES, false},
    {"bin", FLAG, GPUJOB_BIN, false},
    {"flow", FLAG, GPUJOB_FLOW, false},
};

static bool parse_timeout(PyObject *value, gpujob_job *job) {
    double microseconds = ceil(PyFloat_AsDouble(value) * 1e6);
    if (!(microseconds > 0))
        return raise_invalid("a job's timeout is a positive number of seconds, or None");
    job->timeout_us = microseconds < 0x1p62 ? (uint64_t)microseconds : 0;
    return true;
}

static bool parse(const struct option *option, PyObject *value, gpujob_job *job) {
    const char *text;
    gpujob_format format = GPUJOB_FP8;
    uint64_t number;
    switch (option->form) {
    case ROUNDING:
        return value == Py_None ||
               (as_text(value, &text) && succeeded(gpujob_parse_round(text, &job->round)));
    case OVERFLOW_MODE:
        return value == Py_None ||
               (as_text(value, &text) && succeeded(gpujob_parse_overflow(text, &job->overflow)));
    case FORMAT_NAME:
        if (!as_text(value, &text) || !succeeded(gpujob_parse_format(text, &format)))
            return false;
        job->format = format;
        return true;
    case TIMEOUT:
        return value == Py_None || parse_timeout(value, job);
    case FLAG:
        job->flags |= PyObject_IsTrue(value) > 0 ? option->detail : 0;
        return !PyErr_Occurred();
    default:
        if (!as_unsigned(value, &number)) {
            PyErr_Clear();
            return raise_invalid("%s must be a whole number from 0 to 2**64 - 1", option->name);
        }
        /* `flags` joins the flags that were given by name. */
        *(uint64_t *)((char *)job + option->detail) |= number;
        return true;
    }
}

bool option_parse(const char *name, PyObject *value, gpujob_job *job, bool only_plain) {
    for (size_t i = 0; i < sizeof OPTIONS / sizeof *OPTIONS; i++)
        if (same_name(name, OPTIONS[i].name) && (OPTIONS[i].is_plain || !only_plain))
            return parse(&OPTIONS[i], value, job);
    return PyErr_Format(PyExc_TypeError, "got an unexpected keyword argument '%s'", name);
}
