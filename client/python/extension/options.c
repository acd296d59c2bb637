#include "options.h"

#include <math.h>

#include "errors.h"

struct option {
    const char *name;
    bool (*parse)(const struct option *option, PyObject *value, gpujob_job *job);
    uint64_t detail; /* a flag, or a field's offset */
    bool is_plain;
};

static bool parse_round(const struct option *Py_UNUSED(option), PyObject *value, gpujob_job *job) {
    const char *text;
    return value == Py_None ||
           (as_text(value, &text) && succeeded(gpujob_parse_round(text, &job->round)));
}

static bool parse_overflow(const struct option *Py_UNUSED(option), PyObject *value,
                           gpujob_job *job) {
    const char *text;
    return value == Py_None ||
           (as_text(value, &text) && succeeded(gpujob_parse_overflow(text, &job->overflow)));
}

static bool parse_format(const struct option *Py_UNUSED(option), PyObject *value, gpujob_job *job) {
    const char *text;
    gpujob_format format = GPUJOB_FP8;
    bool parsed = as_text(value, &text) && succeeded(gpujob_parse_format(text, &format));
    job->format = format;
    return parsed;
}

static bool parse_timeout(const struct option *Py_UNUSED(option), PyObject *value,
                          gpujob_job *job) {
    if (value == Py_None)
        return true;
    double microseconds = ceil(PyFloat_AsDouble(value) * 1e6);
    if (!(microseconds > 0))
        return raise_invalid("a job's timeout is a positive number of seconds, or None");
    job->timeout_us = microseconds < 0x1p62 ? (uint64_t)microseconds : 0;
    return true;
}

static bool parse_flag(const struct option *option, PyObject *value, gpujob_job *job) {
    int set = PyObject_IsTrue(value);
    job->flags |= set > 0 ? option->detail : 0;
    return set >= 0;
}

static bool parse_number(const struct option *option, PyObject *value, gpujob_job *job) {
    uint64_t number;
    if (as_unsigned(value, &number)) {
        /* `flags` joins the flags that were given by name. */
        *(uint64_t *)((char *)job + option->detail) |= number;
        return true;
    }
    char message[80];
    snprintf(message, sizeof message, "%s must be a whole number from 0 to 2**64 - 1",
             option->name);
    PyErr_Clear();
    return raise_invalid(message);
}

#define NUMBER(name) #name, parse_number, offsetof(gpujob_job, name)

static const struct option OPTIONS[] = {
    {"round", parse_round, 0, true},
    {"overflow", parse_overflow, 0, true},
    {"timeout", parse_timeout, 0, true},
    {"skip_nan", parse_flag, GPUJOB_SKIP_NAN, true},
    {NUMBER(seed), true},
    {NUMBER(base), true},
    {NUMBER(ddof), true},
    {NUMBER(stride), true},
    {NUMBER(outer), false},
    {NUMBER(length), false},
    {NUMBER(inner), false},
    {NUMBER(tile_rows), false},
    {NUMBER(tile_columns), false},
    {"format", parse_format, 0, false},
    {NUMBER(flags), false},
    {"no_search", parse_flag, GPUJOB_NO_SEARCH, false},
    {"bits", parse_flag, GPUJOB_BITS, false},
    {"to_state", parse_flag, GPUJOB_TO_STATE, false},
    {"from_states", parse_flag, GPUJOB_FROM_STATES, false},
    {"relaxed", parse_flag, GPUJOB_RELAXED, false},
    {"bin", parse_flag, GPUJOB_BIN, false},
    {"flow", parse_flag, GPUJOB_FLOW, false},
};

static const struct option *find(const char *name) {
    for (size_t i = 0; i < sizeof OPTIONS / sizeof *OPTIONS; i++)
        if (!strcmp(name, OPTIONS[i].name))
            return &OPTIONS[i];
    return NULL;
}

bool option_parse(const char *name, PyObject *value, gpujob_job *job) {
    const struct option *option = find(name);
    if (!option)
        return PyErr_Format(PyExc_TypeError, "got an unexpected keyword argument '%s'", name);
    return option->parse(option, value, job);
}

bool option_is_plain(const char *name) {
    const struct option *option = find(name);
    return option && option->is_plain;
}
