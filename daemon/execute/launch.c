#include "daemon/execute/launch.h"

#include "daemon/base/device.h"

const struct tallies *launch_take_result(const struct admitted_job *job, struct failure *failure) {
    const struct launch *launch = job->launch;
    const struct outcome *outcome = &launch->outcomes[job->slot];
    const struct tallies *tallies = NULL;
    if (launch->failure.status)
        *failure = launch->failure;
    else if (outcome->status)
        failure_of_task(failure, device, &job->task, outcome);
    else
        tallies = &outcome->tallies;

    if (job->named_roles && job->track == TRACK_BATCH) { /* a lane's thread has done this itself */
        struct named_job named = job_as_named(job);
        named_job_end(&named, &job->task, tallies ? EFFECT_RAN : effect_on_named(failure), tallies);
    }
    return tallies;
}
