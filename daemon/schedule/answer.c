#include "daemon/schedule/answer.h"

#include "daemon/base/metrics.h"
#include "daemon/client/outbox.h"
#include "daemon/schedule/failed_inputs.h"

void answer_success(struct admitted_job *job, const struct tallies *tallies) {
    struct reply reply = {.id = job->id, .tallies = *tallies};
    FOR_EACH_ROLE (role, job->inline_roles & job->written_roles) {
        const struct span *span = &job->task.spans[role];
        *(role == ROLE_OUTPUT ? &reply.output : &reply.extra) =
            (struct bytes){span->address, span_bytes(span)};
    }
    outbox_add_reply(job->client, &reply);
    metrics_count_answer(STATUS_OK, loop_now - job->arrival);
    job_retire(job);
}

void answer_failure(struct admitted_job *job, const struct failure *failure) {
    failed_inputs_add(job, failure->status);
    outbox_add_failure(job->client, job->id, failure);
    metrics_count_answer(failure->status, loop_now - job->arrival);
    job_retire(job);
}
