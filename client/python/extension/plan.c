#include "plan.h"

#include <sys/param.h>

#include "buffer.h"
#include "errors.h"
#include "options.h"
#include "proto/names.h"

enum { STEP_KIND, STEP_OP, STEP_OPERANDS, STEP_OPTIONS, STEP_VALUE };

void plan_init(struct call_plan *plan) {
    static const struct call_plan blank; /* copying is quicker than gcc's memset of this size */
    *plan = blank;
    plan->jobs = &plan->first;
    plan->count = 1;
}

void plan_clear(struct call_plan *plan) {
    for (size_t i = 0; i < plan->count; i++)
        for (int role = 0; role < ROLE_END; role++)
            Py_XDECREF(plan->jobs[i].owners[role]);
    if (plan->jobs != &plan->first)
        PyMem_Free(plan->jobs);
    Py_XDECREF(plan->value.object);
}

bool plan_repeat(struct call_plan *plan, size_t listed, size_t blanks) {
    size_t count = listed + blanks;
    if (count > 1) {
        struct planned_job *jobs = PyMem_Malloc(count * sizeof *jobs);
        if (!jobs)
            return PyErr_NoMemory();
        for (size_t i = 0; i < count; i++)
            jobs[i] = i < listed ? plan->first : (struct planned_job){0};
        plan->jobs = jobs;
        plan->listed = listed;
    }
    plan->count = count;
    return true;
}

static struct recipe outline(const struct planned_job *job) {
    return (struct recipe){
        .kind = job->fields.kind, .op = job->fields.op, .stride = job->fields.stride};
}

bool job_reads(const struct planned_job *job, enum role role) {
    struct recipe recipe = outline(job);
    return role_is_read(&recipe, (int)role);
}

bool job_writes(const struct planned_job *job, enum role role) {
    struct recipe recipe = outline(job);
    return role_is_written(&recipe, (int)role);
}

struct wide_range job_host_range(struct planned_job *job, enum role role) {
    const gpujob_array *array = job_array(job, role);
    uint64_t begin = (uintptr_t)array->data;
    struct wide_range all = {begin, begin + (begin ? array->count * type_size(array->type) : 0)};
    for (Py_ssize_t i = 0; job->indirect >> role & 1 && i < PyList_Size(job->sources[role]); i++) {
        struct wide_range one = bounds_of(PyList_GetItem(job->sources[role], i));
        if (range_is_empty(all))
            all = one;
        else if (!range_is_empty(one))
            all = (struct wide_range){MIN(all.begin, one.begin), MAX(all.end, one.end)};
    }
    return all;
}

bool job_set_op(struct planned_job *job, PyObject *name) {
    gpujob_job *fields = &job->fields;
    PyObject *known = PyUnicode_CheckExact(name) ? PyDict_GetItem(core.known_ops, name) : NULL;
    fields->op = known ? (gpujob_op)PyLong_AsLong(known) : GPUJOB_NO_OP;
    if (name == Py_None || (known && op_suits_kind((int)fields->op, (int)fields->kind)))
        return true;
    const char *text;
    if (!as_text(name, &text) || !succeeded(gpujob_parse_op(text, fields->kind, &fields->op)))
        return false;
    OWNED PyObject *op = PyLong_FromLong(fields->op);
    return PyDict_SetItem(core.known_ops, name, op) == 0;
}

static bool set_numpy(struct planned_job *job, enum role role, PyArrayObject *array) {
    if (!PyArray_ISWRITEABLE(array) && job_writes(job, role))
        return raise_invalid("the array to be written is read-only; pass a copy of it");
    /* Jobs know a named array's memory by its buffer, not by its address here. */
    if (lender_of((PyObject *)array) && mapping_start((PyObject *)array)) {
        bool is_target = job->fields.kind == GPUJOB_ATOMIC && role == ROLE_OUTPUT;
        OWNED PyObject *named = CALL_HOOK("as_named", "Oi", array, is_target);
        if (named != Py_None)
            return named && job_set_operand(job, role, named);
    }
    gpujob_type type = type_of_dtype((PyObject *)PyArray_DESCR(array));
    bool aligned = !((uintptr_t)PyArray_DATA(array) & (type_size((int)type) - 1));
    if (type && aligned && PyArray_IS_C_CONTIGUOUS(array))
        *job_array(job, role) = gpujob_plain(PyArray_DATA(array), type, PyArray_SIZE(array));
    else
        job->indirect |= 1U << role;
    return true;
}

/* A number, or a tuple of a type and bits. */
static bool set_scalar(gpujob_array *array, PyObject *operand) {
    int too_large, type;
    unsigned long long bits;
    if (PyFloat_CheckExact(operand)) {
        *array = gpujob_real(PyFloat_AsDouble(operand));
    } else if (PyLong_CheckExact(operand)) {
        *array = gpujob_integer(PyLong_AsLongLongAndOverflow(operand, &too_large));
        if (too_large)
            *array = gpujob_scalar(GPUJOB_U64, PyLong_AsUnsignedLongLong(operand));
    } else if (PyArg_ParseTuple(operand, "iK", &type, &bits)) {
        *array = gpujob_scalar(type, bits);
    }
    return !PyErr_Occurred();
}

bool job_set_operand(struct planned_job *job, enum role role, PyObject *operand) {
    gpujob_array *array = job_array(job, role);
    if (operand == Py_None)
        return true;
    bool is_scalar =
        PyFloat_CheckExact(operand) || PyLong_CheckExact(operand) || PyTuple_CheckExact(operand);
    OWNED PyObject *previous = job->owners[role];
    job->owners[role] = is_scalar ? NULL : Py_NewRef(operand);
    job->indirect &= ~(1U << role);
    if (is_scalar)
        return set_scalar(array, operand);
    if (!PyArray_CheckExact(operand) && is_slice(operand)) {
        const struct slice *slice = (struct slice *)operand;
        *array = gpujob_slice(NULL, slice->type, slice->offset, slice->count);
    } else if (PyArray_Check(operand)) {
        if (!set_numpy(job, role, (PyArrayObject *)operand))
            return false;
    } else if (!PyUnicode_CheckExact(operand)) {
        job->indirect |= 1U << role;
    }
    if (job->is_copy)
        array->type = type_unsigned_of_size(type_size((int)array->type));
    return true;
}

/* A fill's value as text is rounded here, once, and travels as its bits. */
static bool round_text(struct planned_job *job) {
    gpujob_result tallies = {0};
    const char *text;
    uint64_t bits;
    if (!as_text(job->owners[ROLE_INPUT], &text) ||
        !succeeded(gpujob_parse_number(text, &job->fields, &bits, &tallies, NULL)))
        return false;
    job->fields.input = gpujob_scalar(job->fields.output.type, bits);
    job->fields.flags |= GPUJOB_BITS;
    job->tallies = (struct tallies){tallies.clamped, tallies.flushed, 0};
    Py_CLEAR(job->owners[ROLE_INPUT]);
    return true;
}

static bool find_stand_in(struct planned_job *job, enum role role) {
    OWNED PyObject *operand = job->owners[role];
    PyObject *stand_in = job->owners[role] = CALL_HOOK("stand_in", "(O)", operand);
    OWNED PyObject *sources = stand_in ? PyObject_GetAttrString(stand_in, "sources") : NULL;
    return (job->sources[role] = sources);
}

bool job_bind(struct planned_job *job, PyObject *connection) {
    for (int role = 0; role < ROLE_END; role++) {
        gpujob_array *array = job_array(job, role);
        if (job->indirect >> role & 1 && !find_stand_in(job, role))
            return false;
        if (array->place != GPUJOB_SLICE || array->buffer)
            continue;
        OWNED PyObject *slice = job->owners[role];
        if (!(job->owners[role] = slice_buffer_on(slice, connection)))
            return false;
        array->buffer = ((struct buffer *)job->owners[role])->handle;
    }
    PyObject *input = job->owners[ROLE_INPUT];
    return !input || !PyUnicode_CheckExact(input) || job->indirect || round_text(job);
}

static bool parse_settings(struct planned_job *job, PyObject *step) {
    long kind = PyLong_AsLong(PyTuple_GetItem(step, STEP_KIND));
    PyObject *options = PyTuple_GetItem(step, STEP_OPTIONS), *key, *value;
    job->is_copy = kind == KIND_COPY;
    job->fields.kind = job->is_copy ? GPUJOB_CONVERT : (gpujob_kind)kind;
    for (Py_ssize_t position = 0; PyDict_Next(options, &position, &key, &value);) {
        const char *name;
        if (!as_text(key, &name) || !option_parse(name, value, &job->fields, false))
            return false;
    }
    return job_set_op(job, PyTuple_GetItem(step, STEP_OP));
}

/* How many jobs a step stands for. */
static size_t jobs_in(PyObject *step) {
    PyObject *operands = PyTuple_GetItem(step, STEP_OPERANDS);
    for (int role = ROLE_INPUT; role <= ROLE_OUTPUT; role++)
        if (PyList_CheckExact(PyTuple_GetItem(operands, role)))
            return PyList_Size(PyTuple_GetItem(operands, role));
    return 1;
}

void jobs_share_output(struct planned_job *jobs, size_t count) {
    gpujob_array share = jobs->fields.output;
    share.count /= count;
    for (size_t i = 0; i < count; i++) {
        jobs[i].fields.output = share;
        if (i)
            jobs[i].owners[ROLE_OUTPUT] = Py_NewRef(jobs->owners[ROLE_OUTPUT]);
        if (share.place == GPUJOB_SLICE)
            share.offset += share.count;
        else
            share.data = (char *)share.data + share.count * type_size((int)share.type);
    }
}

static bool parse_operands(struct planned_job *jobs, size_t count, PyObject *step) {
    PyObject *operands = PyTuple_GetItem(step, STEP_OPERANDS);
    unsigned indirect = 0;
    for (int role = 0; role < PyTuple_Size(operands); role++) {
        PyObject *operand = PyTuple_GetItem(operands, role);
        bool listed = PyList_CheckExact(operand);
        bool shared = count > 1 && !listed && role == ROLE_OUTPUT;
        for (size_t i = 0; i < (shared ? 1 : count); i++) {
            PyObject *own = listed ? PyList_GetItem(operand, (Py_ssize_t)i) : operand;
            if (!own || !job_set_operand(&jobs[i], role, own))
                return false;
            indirect |= listed ? jobs[i].indirect : 0;
        }
        if (shared)
            jobs_share_output(jobs, count);
    }
    OWNED PyObject *none =
        indirect ? CALL_HOOK("copy_together", "Oi", operands, jobs->fields.stride > 1) : NULL;
    return !indirect || none;
}

bool plan_parse(struct call_plan *plan, PyObject *description) {
    bool has_two_steps = PyList_CheckExact(description);
    PyObject *first = has_two_steps ? PyList_GetItem(description, 0) : description;
    PyObject *last = has_two_steps ? PyList_GetItem(description, 1) : description;
    size_t count = jobs_in(first);
    plan->value.object = Py_NewRef(PyTuple_GetItem(last, STEP_VALUE));
    return (!count || parse_settings(plan->jobs, first)) &&
           plan_repeat(plan, count, has_two_steps) && parse_operands(plan->jobs, count, first) &&
           (!has_two_steps || (parse_settings(plan->jobs + count, last) &&
                               parse_operands(plan->jobs + count, 1, last)));
}

PyObject *value_get(struct value *value) {
    if (PyArray_DescrCheck(value->object))
        return PyArray_Scalar(&value->scalar_bits, (PyArray_Descr *)value->object, NULL);
    return PyCallable_Check(value->object) ? PyObject_CallNoArgs(value->object)
                                           : Py_NewRef(value->object);
}

void failure_name_array(gpujob_result *failure, size_t place) {
    char message[sizeof failure->message];
    snprintf(message, sizeof message, "array %zu of the list: %.270s", place, failure->message);
    memcpy(failure->message, message, sizeof message);
}
