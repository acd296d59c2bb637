/* A journalled job passes these steps, and recovery can tell which was the last:
 *
 *   1. The table names it as pending.             The journal lacks its stamp: it did not run.
 *   2. The backend fills and stamps the journal.  Recovery copies the journal's values again,
 *   3. The backend changes the target.            which is harmless since no later write has begun,
 *   4. Its connection's applied log lists it.     and lists the job unless it is listed.
 *   5. It is no longer pending.
 *
 * Any other write is only counted, and a count above zero at a start means an interrupted buffer.
 */
#include "daemon/named/named_job.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/device.h"
#include "daemon/base/log.h"
#include "daemon/named/named_record.h"
#include "daemon/named/remainders.h"

/* What CUDA would round a smaller journal up to. Only the bytes past it count against the buffer's
 * owner, so small jobs go on at a limit; the limit on named buffers bounds the rest. */
enum { LEAST_JOURNAL_BYTES = 2 << 20 };

void named_crowd_add(struct named_crowd *crowd, struct applied_log *log, uint64_t id,
                     uint64_t left_out) {
    crowd->record->jobs[crowd->count] =
        (struct crowded_job){id, applied_log_number(log), (uint32_t)left_out};
    crowd->logs[crowd->count++] = log;
    crowd->record->count = crowd->count;
}

bool named_adds_exactly(const struct named_buffer *target, const struct task *task) {
    return !type_is_float(task->output.type) || remainders_are_kept(target->record, task);
}

static uint64_t target_offset(const struct named_buffer *buffer, const struct task *task) {
    return (uint64_t)((char *)task->output.address - (char *)buffer->contents.memory.address);
}

static struct task with_remainders(const struct named_job *job, const struct task *given) {
    struct task task = *given;
    task.remainders = remainders_for(job->buffers[ROLE_OUTPUT], given, 0);
    return task;
}

/* 0 for a job that has no journal. */
static uint64_t journal_bytes_needed(const struct named_job *job, const struct task *given) {
    if (!named_job_is_journalled(job, given))
        return 0;
    struct task task = with_remainders(job, given);
    return journal_bytes(&task);
}

static bool has_room(const struct named_job *job, const struct task *task) {
    uint64_t needed = journal_bytes_needed(job, task);
    return !needed || job->buffers[ROLE_OUTPUT]->journal.bytes >= needed;
}

static bool has_totals_to_forget(const struct named_job *job, const struct task *task, int role) {
    return job->buffers[role] && role_is_written(&task->recipe, role) &&
           !role_is_atomic_target(&task->recipe, role) && job->buffers[role]->remainders.serial;
}

/* An atomic task was given its size before its target's remainders were known. */
static bool keeps_its_size(const struct named_job *job, const struct task *given) {
    if (given->size != TASK_MEDIUM || given->recipe.kind != KIND_ATOMIC ||
        !job->buffers[ROLE_OUTPUT])
        return true;
    struct task task = with_remainders(job, given);
    return device->size_of(&task) == TASK_MEDIUM;
}

bool named_job_is_quick(const struct named_job *job, const struct task *task) {
    for (int role = 0; role < ROLE_END; role++)
        if (has_totals_to_forget(job, task, role))
            return false;
    return has_room(job, task) && keeps_its_size(job, task);
}

bool named_job_forget_totals(const struct named_job *job, const struct task *task,
                             struct stream *stream, struct failure *failure) {
    for (int role = 0; role < ROLE_END; role++)
        if (has_totals_to_forget(job, task, role) &&
            !remainders_forget_span(job->buffers[role], &task->spans[role], task->recipe.stride,
                                    stream, failure)) {
            failure->effect = EFFECT_MAY_HAVE_RUN;
            return false;
        }
    return true;
}

static bool check_settled(const struct buffer_record *record, struct failure *failure) {
    return !record->pending.stamp ||
           fail(failure, STATUS_RECOVERING, "the device failed during the last job on '%s'",
                record->name);
}

static bool blame_journal(struct failure *failure) {
    char cause[sizeof failure->message];
    memcpy(cause, failure->message, sizeof cause);
    snprintf(failure->message, sizeof failure->message,
             "no room for the atomic job's journal, which smaller jobs would shrink: %.240s",
             cause);
    return false;
}

bool named_job_make_room(const struct named_job *job, const struct task *task,
                         struct failure *failure) {
    if (has_room(job, task))
        return true;
    struct named_buffer *buffer = job->buffers[ROLE_OUTPUT];
    if (!check_settled(buffer->record, failure))
        return false;
    /* With a quarter to spare, so that jobs which grow slowly seldom come here. */
    uint64_t bytes = journal_bytes_needed(job, task) / 4 * 5 + 4;
    bytes = divide_up(bytes, LEAST_JOURNAL_BYTES) * LEAST_JOURNAL_BYTES;
    buffer->record->journal.serial = 0;
    mapping_destroy(&buffer->journal);
    struct charge charge = record_charge(buffer->record, 0, bytes - LEAST_JOURNAL_BYTES);
    if (!mapping_create(bytes, charge, &buffer->journal, failure))
        return blame_journal(failure);
    mapping_record(&buffer->journal, &buffer->record->journal);
    return true;
}

static bool is_counted_write(const struct named_job *job, const struct task *task, int role) {
    return job->buffers[role] && role_is_written(&task->recipe, role) &&
           !named_job_is_journalled(job, task);
}

static bool check_usable(const struct buffer_record *record, const struct recipe *recipe, int role,
                         struct failure *failure) {
    if (record->interrupted && role_is_read(recipe, role) && recipe->kind != KIND_FILL)
        return fail(failure, STATUS_BUFFER_INTERRUPTED,
                    "a write to '%s' was cut short; overwrite all of it, or take it as it is with "
                    "gpujobctl buffer accept",
                    record->name);
    return !role_is_written(recipe, role) || check_settled(record, failure);
}

static void begin_journalled(const struct named_job *job, struct task *task) {
    struct named_buffer *buffer = job->buffers[ROLE_OUTPUT];
    struct journalled_job *pending = &buffer->record->pending;
    pending->id = job->id;
    memcpy(pending->token, applied_log_token(job->applied_log), TOKEN_SIZE);
    pending->byte_offset = target_offset(buffer, task);
    pending->count = task->output.count;
    pending->type = task->output.type;
    totals_of(buffer->record)->crowd =
        job->crowd ? (uint32_t)(job->crowd->record - table->crowds) + 1 : 0;
    task->journal = buffer->journal.memory.address;
    task->stamp = ++buffer->record->last_stamp;
    pending->stamp = task->stamp;
}

/* An earlier job might yet mend an interrupted buffer. */
bool named_job_can_begin_early(const struct named_job *job, const struct task *task) {
    for (int role = 0; role < ROLE_END; role++)
        if (job->buffers[role] && job->buffers[role]->record->interrupted)
            return false;
    return !named_job_is_journalled(job, task);
}

bool named_job_begin(const struct named_job *job, struct task *task, struct failure *failure) {
    for (int role = 0; role < ROLE_END; role++)
        if (job->buffers[role] &&
            !check_usable(job->buffers[role]->record, &task->recipe, role, failure))
            return false;
    const struct named_buffer *target = job->buffers[ROLE_OUTPUT];
    if (target && task->recipe.kind == KIND_ATOMIC)
        task->remainders = remainders_for(target, task, target_offset(target, task));
    if (named_job_is_journalled(job, task))
        begin_journalled(job, task);
    for (int role = 0; role < ROLE_END; role++)
        if (is_counted_write(job, task, role))
            job->buffers[role]->record->writes_in_flight++;
    return true;
}

static void mark_interrupted(struct buffer_record *record) {
    if (!atomic_exchange(&record->interrupted, true))
        log_message(LOG_WARNING, "a write to %s/%s was cut short; it is marked as interrupted",
                    record->owner_name, record->name);
}

static struct applied_job as_applied(struct crowded_job job) {
    return (struct applied_job){job.id, job.left_out};
}

static void end_journalled(const struct named_job *job, enum effect effect, uint64_t left_out) {
    struct named_buffer *buffer = job->buffers[ROLE_OUTPUT];
    const struct named_crowd *crowd = job->crowd;
    bool unsettled = effect == EFFECT_MAY_HAVE_RUN && device->lost();
    for (uint32_t i = 0; i < (crowd ? crowd->count : 1); i++) {
        struct applied_log *log = crowd ? crowd->logs[i] : job->applied_log;
        if (unsettled)
            applied_log_leave_unsettled(log);
        else if (effect == EFFECT_RAN)
            applied_log_append(log, crowd ? as_applied(crowd->record->jobs[i])
                                          : (struct applied_job){job->id, left_out});
    }
    if (unsettled)
        return;
    if (effect == EFFECT_MAY_HAVE_RUN)
        mark_interrupted(buffer->record);
    buffer->record->pending.stamp = 0;
}

void named_job_end(const struct named_job *job, const struct task *task, enum effect effect,
                   const struct tallies *tallies) {
    if (named_job_is_journalled(job, task))
        end_journalled(job, effect, effect == EFFECT_RAN ? tallies->left_out : 0);
    for (int role = 0; role < ROLE_END; role++) {
        if (!is_counted_write(job, task, role))
            continue;
        struct named_buffer *buffer = job->buffers[role];
        if (effect == EFFECT_MAY_HAVE_RUN)
            mark_interrupted(buffer->record);
        else if (effect == EFFECT_RAN && !role_is_read(&task->recipe, role) &&
                 span_bytes(&task->spans[role]) == buffer->contents.bytes)
            buffer->record->interrupted = false;
        buffer->record->writes_in_flight--;
    }
}

static bool list_recovered(const struct buffer_record *record, uint64_t left_out,
                           struct failure *failure) {
    uint32_t number = totals_of(record)->crowd;
    if (!number)
        return applied_log_append_recovered(
            record->pending.token, (struct applied_job){record->pending.id, left_out}, failure);
    const struct crowd_record *crowd = &table->crowds[number - 1];
    for (const struct crowded_job *job = crowd->jobs; job < crowd->jobs + crowd->count; job++)
        if (!applied_log_append_recovered(table->logs[job->log].token, as_applied(*job), failure))
            return false;
    return true;
}

static bool replay(struct named_buffer *buffer, struct failure *failure) {
    const struct journalled_job *pending = &buffer->record->pending;
    struct task task = {
        .output = {.address = (char *)buffer->contents.memory.address + pending->byte_offset,
                   .count = pending->count,
                   .type = (uint8_t)pending->type,
                   .memory = MEMORY_DEVICE},
        .journal = buffer->journal.memory.address,
        .stamp = pending->stamp,
    };
    task.remainders = remainders_for(buffer, &task, pending->byte_offset);
    struct stream *stream;
    struct outcome outcome;
    if (!stream_open(false, &stream, failure))
        return false;
    device->replay(stream, &task, &outcome);
    device->stream_close(stream);
    if (outcome.device_code)
        return fail_on_device(failure, outcome.device_code, STAGE_EXECUTE,
                              "cannot finish an atomic job on a named buffer");
    return outcome.status == STATUS_NOT_FOUND ||
           list_recovered(buffer->record, outcome.tallies.left_out, failure);
}

bool named_job_recover(struct named_buffer *buffer, struct failure *failure) {
    struct buffer_record *record = buffer->record;
    if (record->pending.stamp && buffer->journal.serial && !replay(buffer, failure))
        return false;
    if (record->writes_in_flight || (record->pending.stamp && !buffer->journal.serial))
        mark_interrupted(record);
    record->writes_in_flight = 0;
    record->pending.stamp = 0;
    return true;
}
