#include "daemon/schedule/queue.h"

#include <inttypes.h>
#include <utlist.h>

#include "daemon/base/metrics.h"
#include "daemon/schedule/answer.h"
#include "daemon/schedule/deadlines.h"
#include "daemon/schedule/hazards.h"
#include "daemon/schedule/turns.h"

void queue_add(struct admitted_job *job) {
    struct client *client = job->client;
    DL_APPEND(client->queue, job);
    client->waiting++;
    metrics.waiting++;
    if (job->deadline != NEVER)
        deadline_add(job);
    if (client->queue == job)
        turns_add(client);
}

static void unlink_job(struct admitted_job *job) {
    struct client *client = job->client;
    if (client->in_line && client->queue == job) {
        hazards_leave_lines(client);
        turns_wake(&client->followers);
    }
    if (job->deadline != NEVER)
        deadline_remove(job);
    DL_DELETE(client->queue, job);
    client->waiting--;
    metrics.waiting--;
}

struct admitted_job *queue_take(struct client *client) {
    struct admitted_job *job = client->queue;
    unlink_job(job);
    return job;
}

void queue_withdraw(struct admitted_job *job, const struct failure *failure) {
    struct client *client = job->client;
    bool first = client->queue == job;
    unlink_job(job);
    if (first) { /* what held it back may not hold the next */
        turns_remove(client);
        turns_add(client);
    }
    answer_failure(job, failure);
}

bool queues_expire(void) {
    bool any = false;
    for (struct admitted_job *job; (job = deadline_soonest()) && job->deadline <= loop_now;
         any = true) {
        struct failure failure;
        fail(&failure, STATUS_TIMED_OUT,
             "the job's deadline of %" PRIu64 " microseconds passed before it began",
             (uint64_t)((job->deadline - job->arrival) / MICROSECONDS));
        queue_withdraw(job, &failure);
    }
    return any;
}
