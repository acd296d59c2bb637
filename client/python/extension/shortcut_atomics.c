#include <math.h>

#include "buffer.h"
#include "holds.h"
#include "shortcut_kinds.h"
#include "submission.h"

/* Makes a row of the target's axes from `first` on, and adds them to the shape of the updates. */
static bool take_rows(gpujob_job *job, const struct call_shape *target, int first,
                      struct call_shape *updates) {
    if (first > target->rank)
        return false;
    for (int axis = first; axis < target->rank; axis++)
        updates->extents[updates->rank++] = target->extents[axis];
    return (job->inner = shape_product(target, first, target->rank));
}

static bool take_values(struct planned_job *job, PyObject *values,
                        const struct call_shape *updates) {
    return take_number(job, values) ||
           (!PyErr_Occurred() && take_alike(job, ROLE_INPUT, values, updates));
}

static bool plan_atomic(struct call_plan *plan, PyObject *const *given) {
    enum { TARGET, OP, INDEX, VALUES, ROWS };
    struct planned_job *job = plan->jobs;
    struct call_shape target, updates;
    bool rows = false;
    plan->value.object = Py_XNewRef(given[TARGET]);
    return take_op(job, given[OP]) && job->fields.op != GPUJOB_CAS &&
           take_array(job, ROLE_INDEX, given[INDEX], &updates) && updates.rank == 1 &&
           take_array(job, ROLE_OUTPUT, given[TARGET], &target) && take_truth(given[ROWS], &rows) &&
           (!rows || take_rows(&job->fields, &target, 1, &updates)) &&
           take_values(job, given[VALUES], &updates);
}

/* An axis's part of the ranges or of the edges, which may be None. */
static PyObject *part_for_axis(PyObject *given, int axis, int rank) {
    if (is_none(given))
        return Py_None;
    if (count_items(given) == rank)
        return item_at(given, axis);
    return rank == 1 ? given : NULL;
}

/* Where a job may yet write the array, or has failed to, it needs a stand-in. */
static bool can_be_read_now(PyObject *array) {
    return !holds_any() && !submissions_write_host() && !mapping_start(array);
}

static bool copy_numbers(double *to, PyObject *given, npy_intp count) {
    if (!PyArray_CheckExact(given)) {
        bool copied = count_items(given) == count;
        for (npy_intp i = 0; copied && i < count; i++)
            copied = take_real(item_at(given, i), &to[i]);
        return copied;
    }
    PyArrayObject *array = (PyArrayObject *)given;
    if (PyArray_NDIM(array) != 1 || PyArray_DIM(array, 0) != count ||
        !PyArray_IS_C_CONTIGUOUS(array) ||
        type_of_dtype((PyObject *)PyArray_DESCR(array)) != GPUJOB_F64 || !can_be_read_now(given))
        return false;
    memcpy(to, PyArray_DATA(array), count * sizeof *to);
    return true;
}

/* As gpujob.h has them: low, high and bins for each axis, and then the edges. */
static bool take_bin_axes(struct planned_job *job, const struct call_shape *bins, PyObject *ranges,
                          PyObject *edges) {
    PyObject *parts[GPUJOB_MAX_RANK];
    npy_intp edge_counts[GPUJOB_MAX_RANK]; /* 0 for an axis with a range */
    int rank = bins->rank;
    npy_intp count = 3L * rank;
    for (int axis = 0; axis < rank; axis++) {
        PyObject *range = part_for_axis(ranges, axis, rank);
        PyObject *uneven = part_for_axis(edges, axis, rank);
        if (!range || !uneven || is_none(range) == is_none(uneven) || bins->extents[axis] < 1)
            return false;
        parts[axis] = is_none(uneven) ? range : uneven;
        edge_counts[axis] = is_none(uneven) ? 0 : bins->extents[axis] + 1;
        count += edge_counts[axis];
    }
    OWNED PyObject *axes = PyArray_SimpleNew(1, &count, NPY_DOUBLE);
    if (!axes)
        return false;
    double *triple = PyArray_DATA((PyArrayObject *)axes), *next_edge = triple + 3L * rank;
    for (int axis = 0; axis < rank; axis++, triple += 3) {
        triple[0] = triple[1] = NAN;
        triple[2] = (double)bins->extents[axis];
        if (!(edge_counts[axis] ? copy_numbers(next_edge, parts[axis], edge_counts[axis])
                                : copy_numbers(triple, parts[axis], 2)))
            return false;
        next_edge += edge_counts[axis];
    }
    return job_set_operand(job, ROLE_AUX, axes);
}

static bool plan_bin(struct call_plan *plan, PyObject *const *given) {
    enum { TARGET, POINTS, RANGES, VALUES, EDGES, FLOW, OP };
    struct planned_job *job = plan->jobs;
    struct call_shape bins, points;
    bool flow = false;
    job->fields.op = GPUJOB_ADD;
    job->fields.input = gpujob_integer(1);
    if ((given[OP] && !take_op(job, given[OP])) || !take_truth(given[FLOW], &flow) ||
        !take_array(job, ROLE_OUTPUT, given[TARGET], &bins) ||
        !take_array(job, ROLE_INDEX, given[POINTS], &points) ||
        !(points.rank == 2 ? points.extents[1] == bins.rank : points.rank == 1 && bins.rank == 1))
        return false;
    job->fields.flags |= GPUJOB_BIN | (flow ? GPUJOB_FLOW : 0);
    job->fields.length = bins.rank;
    for (int axis = 0; flow && axis < bins.rank; axis++)
        bins.extents[axis] -= 2;
    struct call_shape updates = {1, {points.extents[0]}};
    plan->value.object = Py_NewRef(given[TARGET]);
    return bins.rank && (!given[VALUES] || take_values(job, given[VALUES], &updates)) &&
           take_bin_axes(job, &bins, given[RANGES], given[EDGES]);
}

struct shortcut ATOMIC_SHORTCUTS[] = {
    {"atomic", GPUJOB_ATOMIC, 4, plan_atomic, {"target", "op", "index", "values", "rows"}, NULL},
    {"bin",
     GPUJOB_ATOMIC,
     4,
     plan_bin,
     {"target", "points", "ranges", "values", "edges", "flow", "op"},
     NULL},
    {0},
};
