#include "daemon/intake/resolve.h"

#include <inttypes.h>

#include "daemon/base/device.h"
#include "proto/names.h"

static const uint64_t HUGE_COST = 2ULL << 30; /* most of a millisecond */

/* No more than the job itself takes, so the limit on jobs is enough for it. */
enum { SMALL_OUTPUT_BYTES = 256 };

/* Returns whether the slice is within its buffer. */
static bool place_slice(const struct operand *slice, const struct open_buffer *buffer,
                        struct span *span) {
    unsigned size = type_size(slice->type);
    if ((slice->offset + slice->count) * size > buffer->bytes)
        return false;
    span->address = buffer->bytes ? buffer->address + slice->offset * size : NULL;
    span->memory = buffer->memory;
    return true;
}

static bool resolve_slice(const struct job *asked, unsigned role, struct admitted_job *job,
                          struct failure *failure) {
    const struct operand *slice = &asked->operands[role];
    struct open_buffer *buffer = client_buffer(job->client, slice->buffer);
    if (!buffer)
        return fail(failure, STATUS_NOT_FOUND,
                    "the %s is in buffer %" PRIu32 ", which this connection does not have",
                    role_name(&asked->recipe, (int)role), slice->buffer);
    if (!place_slice(slice, buffer, &job->task.spans[role]))
        return fail(failure, STATUS_INVALID,
                    "the %s is out of range: %" PRIu64 " elements from offset %" PRIu64
                    ", in a buffer that holds %" PRIu64 " of %s",
                    role_name(&asked->recipe, (int)role), slice->count, slice->offset,
                    buffer->bytes / type_size(slice->type), type_name(slice->type));
    if (buffer->named.buffer) {
        if (job->written_roles >> role & 1 && !named_check_writable(&buffer->named, failure))
            return false;
        job->named_roles |= 1U << role;
    }
    job->buffers[role] = buffer;
    job->buffer_roles |= 1U << role;
    return true;
}

static bool resolve_operand(const struct job *asked, unsigned role, struct message *message,
                            struct admitted_job *job, struct failure *failure) {
    const struct operand *operand = &asked->operands[role];
    struct span *span = &job->task.spans[role];
    *span = (struct span){0};
    if (operand->place == PLACE_NONE)
        return true;
    span->count = operand->count;
    span->type = operand->type;
    job->written_roles |= role_is_written(&asked->recipe, (int)role) << role;
    if (operand->place == PLACE_BUFFER)
        return resolve_slice(asked, role, job, failure);
    if (operand->place == PLACE_SCALAR) {
        span->memory = MEMORY_SCALAR;
        span->bits = operand->bits;
        return true;
    }
    span->memory = MEMORY_HOST;
    span->address = (void *)operand->data;
    job->inline_roles |= 1U << role;
    job->credit_bytes += span_bytes(span);
    if (job->written_roles >> role & 1 && span_bytes(span) > SMALL_OUTPUT_BYTES)
        job->reply_bytes += span_bytes(span);
    if (operand->data)
        job->message = message;
    return true;
}

static bool check_overlap(const struct admitted_job *job, struct failure *failure) {
    if (!(job->buffer_roles & job->written_roles))
        return true;
    struct byte_range ranges[ROLE_END] = {0};
    FOR_EACH_ROLE (role, job->buffer_roles) {
        ranges[role] = operand_range(job, role);
    }
    return job_validate_overlap(&job->task.recipe, ranges, failure);
}

static bool can_fail_half_way(const struct task *task) {
    if (task->recipe.kind == KIND_CONVERT)
        return convert_can_fail(&task->recipe, task->input.type, task->output.type);
    return task->recipe.kind == KIND_REDUCE || task->recipe.kind == KIND_SCALE;
}

static bool is_all_on_host(const struct task *task) {
    for (int role = 0; role < ROLE_END; role++)
        if (task->spans[role].memory == MEMORY_DEVICE)
            return false;
    return true;
}

/* A failure must leave a named buffer unchanged, so the job checks first or writes scratch. */
static void protect_named_outputs(struct admitted_job *job) {
    struct task *task = &job->task;
    unsigned outputs = job->named_roles & job->written_roles;
    bool at_risk = outputs && can_fail_half_way(task);
    task->checks_first = at_risk && device->can_check_first && device->can_check_first(task);
    job->scratch_roles = at_risk && !task->checks_first ? outputs : 0;
    if (job->scratch_roles &&
        (job->written_roles != 1U << ROLE_OUTPUT || span_bytes(&task->output) > MOST_HELD_BYTES))
        task->size = TASK_LARGE;
}

static enum track choose_track(const struct admitted_job *job) {
    enum task_size size = job->task.size;
    return size == TASK_SMALL      ? TRACK_SMALL
           : size == TASK_MEDIUM   ? TRACK_MEDIUM
           : job->cost > HUGE_COST ? TRACK_HUGE
                                   : TRACK_LANE;
}

__attribute__((flatten)) bool resolve_job(const struct job *asked, struct message *message,
                                          struct admitted_job *job, struct failure *failure) {
    struct task *task = &job->task;
    task->recipe = asked->recipe;
    task->journal = NULL;
    task->destination = NULL;
    task->after = 0;
    task->stamp = task->ceiling = 0;
    task->remainders = (struct remainders){0};
    job->crowd = NULL;
    job->runs_singly = false;
    job->id = asked->id;
    job->message = NULL;
    job->launch = NULL;
    job->credit_bytes = job->reply_bytes = 0;
    job->inline_roles = job->buffer_roles = 0;
    job->named_roles = job->written_roles = 0;
#pragma GCC unroll ROLE_END
    for (unsigned role = 0; role < ROLE_END; role++)
        if (!resolve_operand(asked, role, message, job, failure))
            return false;
    if (!check_overlap(job, failure))
        return false;

    task->size = device->size_of(task);
    protect_named_outputs(job);
    job->cost = task_cost(task);
    job->track = choose_track(job);
    job->tries_host = job->track < TRACK_LANE && !always_device && is_all_on_host(task);
    bool has_deadline = asked->timeout_us && asked->timeout_us < (NEVER - loop_now) / MICROSECONDS;
    job->arrival = loop_now;
    job->deadline = has_deadline ? loop_now + asked->timeout_us * MICROSECONDS : NEVER;
    return true;
}

bool resolve_alike(const struct job *asked, const struct admitted_job *last,
                   struct admitted_job *job) {
    if (asked->recipe.flags & FLAG_BIN)
        return false;
    copy_in_parts(job, last, sizeof *job);
    /* Reading the fresh copy would stall, so what is needed comes from the original. */
    job->id = asked->id;
    FOR_EACH_ROLE (role, last->inline_roles) {
        job->task.spans[role].address = (void *)asked->operands[role].data;
    }
    FOR_EACH_ROLE (role, last->buffer_roles) {
        const struct operand *slice = &asked->operands[role];
        if (slice->offset > last->buffers[role]->bytes ||
            !place_slice(slice, last->buffers[role], &job->task.spans[role]))
            return false;
    }
    struct failure unused;
    return !(last->buffer_roles & last->written_roles) || check_overlap(job, &unused);
}
