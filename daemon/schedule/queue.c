#include "daemon/schedule/queue.h"

#include <inttypes.h>
#include <utlist.h>

#include "daemon/base/metrics.h"
#include "daemon/schedule/answer.h"
#include "daemon/schedule/deadlines.h"
#include "daemon/schedule/hazards.h"
#include "daemon/schedule/turns.h"

static void count_in(struct admitted_job *job) {
    job->client->waiting++;
    metrics.waiting++;
    if (job->deadline != NEVER)
        deadline_add(job);
    if (job->client->queue == job)
        turns_add(job->client);
}

void queue_add(struct admitted_job *job) {
    DL_APPEND(job->client->queue, job);
    count_in(job);
}

static void leave_lines(struct client *client) {
    if (client->in_line) {
        hazards_leave_lines(client);
        turns_wake(&client->followers);
    }
}

static int by_sequence(const struct admitted_job *a, const struct admitted_job *b) {
    return a->sequence < b->sequence ? -1 : 1;
}

void queue_put_back(struct admitted_job *job) {
    struct client *client = job->client;
    if (!client_is_open(client)) {
        struct failure gone;
        fail(&gone, STATUS_DISCONNECTED, "the connection has closed");
        answer_failure(job, &gone);
        return;
    }
    if (!client->queue || job->sequence < client->queue->sequence) {
        leave_lines(client);
        turns_remove(client);
    }
    job->launch = NULL;
    DL_INSERT_INORDER(client->queue, job, by_sequence);
    count_in(job);
}

static void unlink_job(struct admitted_job *job) {
    struct client *client = job->client;
    if (client->queue == job)
        leave_lines(client);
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
