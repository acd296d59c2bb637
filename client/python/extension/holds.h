/* Which host memory each thread's running job uses. The library orders the jobs that it sees, but
 * not those that run in this process or on copies. These wait for, and hold off, any other. */
#pragma once

#include "plan.h"

struct hold {
    int count;
    struct held_range {
        struct range_node node;
        unsigned long thread;
        bool outside_library, written;
    } ranges[ROLE_END];
};

enum { ALL_ROLES = (1 << ROLE_END) - 1 };

/* `roles` has a bit for each operand to hold. Release the hold even if this fails. */
bool hold_take(struct hold *hold, struct planned_job *job, unsigned roles, bool outside_library,
               double deadline);
void hold_release(struct hold *hold);
#define HOLD __attribute__((cleanup(hold_release))) struct hold

bool hold_overlaps(const struct hold *hold, struct wide_range range);

bool holds_any(void);

/* For a job that is only to be queued. */
bool holds_await(struct planned_job *job, double timeout);

void holds_forget(void); /* in a forked child */
