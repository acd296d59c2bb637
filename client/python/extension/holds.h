/* Which host memory each thread's running job uses. The library orders the jobs that it sees, but
 * not those that run in this process or on copies. These wait for, and hold off, any other. */
#pragma once

#include "plan.h"
#include "proto/validate.h"

struct hold {
    struct hold *next;
    unsigned long thread;
    bool outside_library;
    unsigned written; /* a bit for each role */
    struct byte_range ranges[ROLE_END];
};

/* From the lowest byte of a NumPy array to its highest. */
struct byte_range bounds_of(PyObject *array);

/* Sets a hold up for the operands that the job takes as they are. */
void hold_init(struct hold *hold, struct planned_job *job, bool outside_library);
void hold_widen(struct hold *hold, enum role role, struct byte_range range);
bool hold_overlaps(const struct hold *hold, struct byte_range range);

bool hold_take(struct hold *hold, double deadline);
void hold_release(struct hold *hold);

/* For a job that is only to be queued. */
bool holds_await(struct planned_job *job, double timeout);

void holds_forget(void); /* in a forked child */
