#include "holds.h"

#include <sys/param.h>

#include "errors.h"
#include "waiting.h"

static struct hold *holds;

struct byte_range bounds_of(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    uint64_t start = (uintptr_t)PyArray_DATA(array);
    struct byte_range bounds = {start, start + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &bounds.begin : &bounds.end) += reach;
    }
    return PyArray_SIZE(array) ? bounds : (struct byte_range){0};
}

void hold_init(struct hold *hold, struct planned_job *job, bool outside_library) {
    hold->thread = PyThread_get_thread_ident();
    hold->outside_library = outside_library;
    hold->written = 0;
    for (int role = 0; role < ROLE_END; role++) {
        const gpujob_array *array = job_array(job, role);
        uint64_t begin = (uintptr_t)array->data;
        uint64_t count = array->place == GPUJOB_PLAIN ? array->count : 0;
        hold->ranges[role] = (struct byte_range){begin, begin + count * type_size(array->type)};
        if (job->owners[role] && job_writes(job, role))
            hold->written |= 1U << role;
    }
}

void hold_widen(struct hold *hold, enum role role, struct byte_range range) {
    struct byte_range *own = &hold->ranges[role];
    if (own->begin == own->end)
        *own = range;
    else if (range.begin != range.end)
        *own = (struct byte_range){MIN(own->begin, range.begin), MAX(own->end, range.end)};
}

bool hold_overlaps(const struct hold *hold, struct byte_range range) {
    for (int role = 0; role < ROLE_END; role++)
        if (bytes_overlap(hold->ranges[role], range))
            return true;
    return false;
}

static bool writes_into(const struct hold *writer, const struct hold *other) {
    for (int role = 0; role < ROLE_END; role++)
        if (writer->written >> role & 1 && hold_overlaps(other, writer->ranges[role]))
            return true;
    return false;
}

/* A signal handler must not wait for the job that it has interrupted. */
static bool is_in_the_way(const struct hold *hold) {
    for (const struct hold *other = holds; other; other = other->next)
        if (other->thread != hold->thread && (other->outside_library || hold->outside_library) &&
            (writes_into(other, hold) || writes_into(hold, other)))
            return true;
    return false;
}

static bool await_turn(const struct hold *hold, double deadline) {
    while (is_in_the_way(hold)) {
        if (clock_seconds() >= deadline)
            return raise_timed_out(GPUJOB_DID_NOT_RUN,
                                   "timed out behind another thread's job on the same memory");
        if (!news_await(deadline))
            return false;
    }
    return true;
}

bool hold_take(struct hold *hold, double deadline) {
    if (!await_turn(hold, deadline))
        return false;
    hold->next = holds;
    holds = hold;
    return true;
}

void hold_release(struct hold *hold) {
    struct hold **link = &holds;
    while (*link && *link != hold)
        link = &(*link)->next;
    if (*link)
        *link = hold->next;
    news_announce();
}

bool holds_await(struct planned_job *job, double timeout) {
    if (!holds)
        return true;
    struct hold hold;
    hold_init(&hold, job, false);
    return await_turn(&hold, deadline_after(timeout));
}

void holds_forget(void) { holds = NULL; }
