/* What is recorded around a job on named buffers, so that a crash at any moment leaves each buffer
 * either right or marked as interrupted. Any thread may call these, once it is the job's turn.
 *
 * A buffer has one journal, so a journalled job must be the only write in flight on its target,
 * even where the slices differ. Around a job, only those marked as blocking make a system call. */
#pragma once

#include "daemon/named/applied_log.h"
#include "daemon/named/named.h"

/* The jobs for which a journalled job stands. */
struct named_crowd {
    struct crowd_record *record; /* in the table */
    uint32_t count;
    struct applied_log *logs[CROWD_JOBS];
};

void named_crowd_add(struct named_crowd *crowd, struct applied_log *log, uint64_t id,
                     uint64_t left_out);

/* Whether default adds such as this one give the same bits however they are divided into jobs. */
bool named_adds_exactly(const struct named_buffer *target, const struct task *task);

struct named_job {
    struct named_buffer *buffers[ROLE_END]; /* NULL where the operand is not in a named buffer */
    struct applied_log *applied_log;
    uint64_t id;
    const struct named_crowd *crowd; /* NULL for a client's own job */
};

static inline bool named_job_is_journalled(const struct named_job *job, const struct task *task) {
    return job->buffers[ROLE_OUTPUT] && task->recipe.kind == KIND_ATOMIC && atomic_is_default(task);
}

/* Whether the job needs no call that blocks. */
bool named_job_is_quick(const struct named_job *job, const struct task *task);

/* Blocking. Before named_job_begin. */
bool named_job_make_room(const struct named_job *job, const struct task *task,
                         struct failure *failure);

/* Whether named_job_begin may come before the jobs that this one follows have ended. */
bool named_job_can_begin_early(const struct named_job *job, const struct task *task);

/* Blocking. Once the task has written its outputs, and before named_job_end: starts their exact
 * totals afresh. An atomic task does that itself for its target. */
bool named_job_forget_totals(const struct named_job *job, const struct task *task,
                             struct stream *stream, struct failure *failure);

/* Just before the task can change anything; sets its journal, stamp and remainders. Fails,
 * and records nothing, if the job reads an interrupted buffer. */
bool named_job_begin(const struct named_job *job, struct task *task, struct failure *failure);

/* Before the reply, and before the next job on these buffers begins. EFFECT_RAN is for success,
 * EFFECT_DID_NOT_RUN for a failure that left them unchanged, and EFFECT_MAY_HAVE_RUN for any other.
 * After a sticky error the call may be left out, as it would be after a crash. */
void named_job_end(const struct named_job *job, const struct task *task, enum effect effect,
                   const struct tallies *tallies);

/* Settles the writes that an earlier process left in flight on a buffer. Blocking. */
bool named_job_recover(struct named_buffer *buffer, struct failure *failure);
