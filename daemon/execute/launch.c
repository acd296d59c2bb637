#include "daemon/execute/launch.h"

#include "daemon/base/device.h"

uint32_t launch_results(const struct launch *launch) {
    if (!launch->wave || launch->failure.status)
        return launch->count;
    uint32_t slot = 0;
    for (bool failed = false;
         slot < launch->count && !(failed && launch->jobs[slot]->task.after == slot); slot++)
        failed |= launch->outcomes[slot].status != STATUS_OK;
    return slot;
}

static void end_named(const struct admitted_job *job, enum effect effect,
                      const struct tallies *tallies) {
    struct named_job named = job_as_named(job);
    named_job_end(&named, &job->task, effect, tallies);
}

void launch_drop(const struct admitted_job *job) { end_named(job, EFFECT_DID_NOT_RUN, NULL); }

const struct tallies *launch_take_result(const struct admitted_job *job, struct failure *failure) {
    const struct launch *launch = job->launch;
    const struct outcome *outcome = &launch->outcomes[job->slot];
    __builtin_prefetch(outcome + 8); /* the device has just written them */
    const struct tallies *tallies = NULL;
    if (launch->failure.status)
        *failure = launch->failure;
    else if (outcome->status)
        failure_of_task(failure, device, &job->task, outcome);
    else
        tallies = &outcome->tallies;
    if (job->scratch_roles && !launch->failure.status && outcome->status)
        failure->effect = EFFECT_DID_NOT_RUN; /* its output was held back */

    if (job->named_roles && job->track < TRACK_LANE) /* a lane's thread has done this itself */
        end_named(job, tallies ? EFFECT_RAN : effect_on_named(failure), tallies);
    return tallies;
}
