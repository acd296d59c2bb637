#include "daemon/execute/crowd.h"

#include "daemon/base/device.h"

/* The loop reads all of these, so they must be few. */
enum { MOST_OPERAND_BYTES = 2 << 20 };

enum { CACHE_LINE = 64, PREFETCHED_BYTES = 1024 };

struct crowd_updates {
    uint32_t elements[CROWD_UPDATES];
    uint64_t values[CROWD_UPDATES];
};

static struct crowd crowds[TABLE_CROWDS];
static struct crowd_updates *updates; /* pinned: for each crowd */

bool crowds_open(struct failure *failure) {
    updates = pinned_map(-1, TABLE_CROWDS * sizeof *updates, failure);
    for (unsigned i = 0; updates && i < TABLE_CROWDS; i++) {
        crowds[i].named.record = &table->crowds[i];
        crowds[i].add.elements = updates[i].elements;
        crowds[i].add.values = updates[i].values;
    }
    return updates;
}

void crowds_close(void) { pinned_unmap(updates, TABLE_CROWDS * sizeof *updates); }

bool crowd_suits(const struct admitted_job *job) {
    return job->named_roles == 1 << ROLE_OUTPUT && job->buffer_roles == job->named_roles &&
           job->track == TRACK_SMALL && !job->runs_singly && merged_add_suits(&job->task) &&
           named_adds_exactly(job->buffers[ROLE_OUTPUT]->named.buffer, &job->task);
}

struct crowd *crowd_vacant(const struct admitted_job *first, uint64_t most_updates) {
    for (struct crowd *crowd = crowds; crowd < crowds + TABLE_CROWDS; crowd++)
        if (!crowd->named.count) {
            merged_add_start(&crowd->add, &first->task);
            crowd->add.most_updates = most_updates;
            crowd->bytes = 0;
            return crowd;
        }
    return NULL;
}

static const struct task *aligned_task(const struct admitted_job *job) {
    static _Alignas(CACHE_LINE) char arena[MOST_ARENA_BYTES];
    static struct task copy;
    if (!merged_add_needs_alignment(&job->task))
        return &job->task;
    copy = job->task;
    task_place_inline(&copy, job->inline_roles, arena);
    return &copy;
}

/* A large crowd's messages have left the nearest caches by now. */
static void prefetch_operands(const struct admitted_job *job) {
    FOR_EACH_ROLE (role, job->inline_roles) {
        const struct span *span = &job->task.spans[role];
        for (uint64_t at = 0; at < span_bytes(span) && at < PREFETCHED_BYTES; at += CACHE_LINE)
            __builtin_prefetch((const char *)span->address + at);
    }
    for (size_t at = 0; job->next && at < sizeof *job; at += CACHE_LINE)
        __builtin_prefetch((const char *)job->next + at);
}

bool crowd_join(struct crowd *crowd, struct admitted_job *job) {
    uint64_t left_out;
    if (job->next)
        prefetch_operands(job->next);
    if (crowd->named.count == CROWD_JOBS || crowd->bytes > MOST_OPERAND_BYTES ||
        !merged_add_take(&crowd->add, aligned_task(job), &left_out))
        return false;
    crowd->bytes += job->credit_bytes;
    crowd->members[crowd->named.count] = job;
    named_crowd_add(&crowd->named, job->client->applied_log, job->id, left_out);
    return true;
}

struct admitted_job *crowd_as_job(struct crowd *crowd) {
    struct admitted_job *job = &crowd->job;
    *job = *crowd->members[0];
    job->task = crowd->add.task;
    job->cost = task_cost(&job->task);
    job->crowd = &crowd->named;
    job->inline_roles = 0;
    job->deadline = NEVER;
    return job;
}

struct tallies crowd_tallies(const struct crowd *crowd, uint32_t member) {
    return (struct tallies){.left_out = crowd->named.record->jobs[member].left_out};
}
