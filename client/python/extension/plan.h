/* The jobs that one call asks for, read from what _plan.py describes. */
#pragma once

#include "core.h"

enum { KIND_COPY = KIND_END }; /* a convert that keeps every bit */

struct planned_job {
    gpujob_job fields;
    /* What keeps each operand's memory alive: a NumPy array, or a Slice and later its Buffer. */
    PyObject *owners[ROLE_END];
    /* A bit for each role whose owner the library cannot take as it is. Once the job is bound that
     * is a stand-in, whose list of the caller's arrays is borrowed here. See _stand_ins.py. */
    unsigned indirect;
    PyObject *sources[ROLE_END];
    bool is_copy;
    struct tallies tallies; /* of rounding a value that was given as text */
};

/* What a call returns: `object`, or what calling that gives; or, for a dtype, a scalar of it. */
struct value {
    PyObject *object;
    uint64_t scalar_bits;
};

struct call_plan {
    struct planned_job *jobs;
    size_t count;
    size_t listed; /* how many of the first jobs each stand for an array of the caller's list */
    struct value value;
    struct planned_job first; /* the room for a single job */
};

/* With one blank job. */
void plan_init(struct call_plan *plan);
void plan_clear(struct call_plan *plan);

/* Repeats the one job, which has no operands yet, for each array of a list. Blank jobs may follow.
 */
bool plan_repeat(struct call_plan *plan, size_t listed, size_t blanks);

bool plan_parse(struct call_plan *plan, PyObject *description);

static inline gpujob_array *job_array(struct planned_job *job, enum role role) {
    static const size_t OFFSETS[ROLE_END] = {
        offsetof(gpujob_job, input), offsetof(gpujob_job, output), offsetof(gpujob_job, index),
        offsetof(gpujob_job, aux), offsetof(gpujob_job, fetch)};
    return (gpujob_array *)((char *)&job->fields + OFFSETS[role]);
}

bool job_reads(const struct planned_job *job, enum role role);
bool job_writes(const struct planned_job *job, enum role role);
struct wide_range job_host_range(struct planned_job *job, enum role role); /* of a bound job */
bool job_set_op(struct planned_job *job, PyObject *name);
bool job_set_operand(struct planned_job *job, enum role role, PyObject *operand);

/* Shares the first job's output evenly among them all. */
void jobs_share_output(struct planned_job *jobs, size_t count);

/* Finds stand-ins, gives slices their buffers on this connection, and rounds a value that is text.
 */
bool job_bind(struct planned_job *job, PyObject *connection);

PyObject *value_get(struct value *value);

/* Starts a failure's message with the array's place in the caller's list. */
void failure_name_array(gpujob_result *failure, size_t place);
