#include "daemon/intake/admit.h"

#include <inttypes.h>

#include "daemon/base/metrics.h"
#include "daemon/client/outbox.h"
#include "daemon/schedule/failed_inputs.h"
#include "daemon/schedule/queue.h"

void refuse_job(struct client *client, const struct job *job, const struct failure *failure) {
    failed_inputs_add_refused(client, job, failure->status);
    outbox_add_failure(client, job->id, failure);
    metrics_count_answer(failure->status, 0);
    client->received++;
    metrics.received++;
}

bool fail_beyond_credit(enum limit passed, struct failure *failure) {
    return fail(failure, STATUS_LIMIT,
                "the client went beyond its credit: the daemon's --%s is %" PRIu64
                "; read replies before sending more jobs",
                limit_option(passed), limits.values[passed]);
}

static bool check_credit(const struct client *client, uint64_t bytes, struct failure *failure) {
    if (client->unanswered >= limits.values[LIMIT_CREDIT_JOBS])
        return fail_beyond_credit(LIMIT_CREDIT_JOBS, failure);
    return client->unanswered_bytes + bytes <= limits.values[LIMIT_CREDIT_BYTES] ||
           fail_beyond_credit(LIMIT_CREDIT_BYTES, failure);
}

enum admission admit_job(struct admitted_job *job, struct failure *failure) {
    if (!check_credit(job->client, job->credit_bytes, failure))
        return BEYOND_CREDIT;
    if (!job_admit(job, failure))
        return REFUSED;
    job->sequence = job->client->received++;
    metrics.received++;
    queue_add(job);
    return ADMITTED;
}
