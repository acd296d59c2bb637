#include "holds.h"

#include "errors.h"
#include "proto/wire.h"
#include "waiting.h"

static struct range_node *held;

/* A signal handler must not wait for the job that it has interrupted. */
static bool is_in_the_way(struct range_node *node, void *wanted) {
    const struct held_range *other = node->owner, *own = wanted;
    return other->thread != own->thread && (other->outside_library || own->outside_library) &&
           (other->written || own->written);
}

static bool must_wait(struct hold *hold) {
    for (int i = 0; held && i < hold->count; i++)
        if (ranges_search(held, hold->ranges[i].node.range, is_in_the_way, &hold->ranges[i]))
            return true;
    return false;
}

bool hold_take(struct hold *hold, struct planned_job *job, unsigned roles, bool outside_library,
               double deadline) {
    hold->count = 0;
    FOR_EACH_ROLE (role, roles) {
        struct held_range *own = &hold->ranges[hold->count];
        if (!job->owners[role] || range_is_empty(own->node.range = job_host_range(job, role)))
            continue;
        own->node.owner = own;
        own->thread = PyThread_get_thread_ident();
        own->outside_library = outside_library;
        own->written = job_writes(job, role);
        hold->count++;
    }
    while (must_wait(hold)) {
        if (clock_seconds() >= deadline)
            return raise_timed_out(GPUJOB_DID_NOT_RUN,
                                   "timed out behind another thread's job on the same memory");
        if (!news_await(deadline))
            return false;
    }
    for (int i = 0; i < hold->count; i++)
        ranges_add(&held, &hold->ranges[i].node);
    return true;
}

void hold_release(struct hold *hold) {
    for (int i = 0; i < hold->count; i++)
        ranges_remove(&held, &hold->ranges[i].node);
    news_announce();
}

bool hold_overlaps(const struct hold *hold, struct wide_range range) {
    for (int i = 0; i < hold->count; i++)
        if (ranges_overlap(hold->ranges[i].node.range, range))
            return true;
    return false;
}

bool holds_any(void) { return held; }

bool holds_await(struct planned_job *job, double timeout) {
    if (!held)
        return true;
    HOLD hold;
    return hold_take(&hold, job, ALL_ROLES, false, deadline_after(timeout));
}

void holds_forget(void) { held = NULL; }
