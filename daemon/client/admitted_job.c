#include "daemon/client/admitted_job.h"

#include <utlist.h>

#include "daemon/base/metrics.h"

static struct admitted_job *pool;

struct admitted_job *job_new(void) {
    struct admitted_job *job = pool;
    if (!job)
        return must_have(malloc(sizeof *job));
    pool = job->next;
    return job;
}

void job_discard(struct admitted_job *job) { LL_PREPEND(pool, job); }

void jobs_trim(void) {
    while (pool)
        free(job_new());
}

static bool take_inline_memory(struct admitted_job *job, struct failure *failure) {
    struct user *user = job->client->user;
    if (job->reply_bytes && !quota_take(user, LIMIT_INLINE, job->reply_bytes, failure))
        return false;
    if (!job->message || message_keep(job->message, user, failure))
        return true;
    quota_return(user, LIMIT_INLINE, job->reply_bytes);
    return false;
}

bool job_admit(struct admitted_job *job, struct failure *failure) {
    struct client *client = job->client;
    if (!quota_take(client->user, LIMIT_JOBS, 1, failure))
        return false;
    if (!take_inline_memory(job, failure)) {
        quota_return(client->user, LIMIT_JOBS, 1);
        return false;
    }
    FOR_EACH_ROLE (role, job->buffer_roles) {
        job->buffers[role]->references++;
    }
    client->references++;
    client->unanswered++;
    client->unanswered_bytes += job->credit_bytes;
    metrics.unanswered++;
    return true;
}

void job_retire(struct admitted_job *job) {
    struct client *client = job->client;
    metrics.unanswered--;
    client->unanswered--;
    client->unanswered_bytes -= job->credit_bytes;
    quota_return(client->user, LIMIT_JOBS, 1);
    quota_return(client->user, LIMIT_INLINE, job->reply_bytes);
    if (job->message)
        message_unref(job->message);
    FOR_EACH_ROLE (role, job->buffer_roles) {
        buffer_unref(job->buffers[role]);
    }
    client_unref(client);
    job_discard(job);
}

char *task_place_inline(struct task *task, unsigned inline_roles, char *arena) {
    FOR_EACH_ROLE (role, inline_roles) {
        struct span *span = &task->spans[role];
        uint64_t bytes = span_bytes(span);
        /* Even an output is cleared: the arena still holds other users' data. */
        span->address =
            span->address ? memcpy(arena, span->address, bytes) : memset(arena, 0, bytes);
        arena += divide_up(bytes, INLINE_ALIGNMENT) * INLINE_ALIGNMENT;
    }
    return arena;
}

struct named_job job_as_named(const struct admitted_job *job) {
    struct named_job named = {
        .applied_log = job->client->applied_log, .id = job->id, .crowd = job->crowd};
    FOR_EACH_ROLE (role, job->named_roles) {
        named.buffers[role] = job->buffers[role]->named.buffer;
    }
    return named;
}
