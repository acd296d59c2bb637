/* A job from its admission to its reply: in its client's queue, and then in a launch. All that
 * time it holds its share of the credit and the limits, and keeps its client, its buffers and its
 * message alive. */
#pragma once

#include "daemon/client/client.h"
#include "daemon/named/named_job.h"
#include "proto/validate.h"

enum { INLINE_ALIGNMENT = 16, MOST_ARENA_BYTES = ROLE_END * (INLINE_LIMIT + INLINE_ALIGNMENT) };

/* Of an output that a batch holds back until its job has succeeded. */
enum { MOST_HELD_BYTES = 256 << 10 };

/* Where a job runs: on the loop itself, in a batch for small or for medium jobs, or on a lane. */
enum track { TRACK_HOST, TRACK_SMALL, TRACK_MEDIUM, TRACK_LANE, TRACK_HUGE, TRACK_END };

struct admitted_job {
    /* An inline span points into the message, or is NULL for zeros, until job_place_inline,
     * and always for a journalled job in a batch, which may have to run again. */
    struct task task;
    struct open_buffer *buffers[ROLE_END]; /* NULL where the operand is not a slice */
    struct message *message;               /* NULL unless it holds operands */
    struct client *client;
    struct launch *launch;           /* NULL while it waits */
    const struct named_crowd *crowd; /* NULL for a client's own job */
    uint64_t id, sequence, credit_bytes;
    uint64_t reply_bytes; /* of inline outputs that count as inline memory until the reply does */
    uint64_t arrival, deadline;
    uint64_t cost;    /* task_cost */
    uint32_t slot;    /* in the heap of deadlines while it waits, and then in its launch */
    enum track track; /* its way to the device, so never TRACK_HOST */
    bool tries_host;  /* first, which may be quicker */
    bool runs_singly; /* since it was in a crowd that failed */
    /* A bit for each role: */
    uint8_t inline_roles, buffer_roles, named_roles, written_roles;
    uint8_t scratch_roles; /* named outputs of a job that could fail after it began to write */
    struct admitted_job *prev, *next;
};

/* For a job or a task. Past 256 bytes gcc would copy with an instruction that is slow to start, and
 * that stalls the reads after it. */
static inline void copy_in_parts(void *to, const void *from, size_t size) {
    enum { PART = 128 };
#pragma GCC unroll 8
    for (size_t at = 0; at < size; at += PART)
        memcpy((char *)to + at, (const char *)from + at, MIN(PART, size - at));
}

/* From a pool, and not cleared. */
struct admitted_job *job_new(void);

/* For one that was never admitted. */
void job_discard(struct admitted_job *job);

/* Takes the job's credit and its references, if the limits allow. */
bool job_admit(struct admitted_job *job, struct failure *failure);

/* Gives all of that back, once the job has its reply. */
void job_retire(struct admitted_job *job);

/* Copies the inline operands to pinned memory, and returns the end of what they took. */
char *task_place_inline(struct task *task, unsigned inline_roles, char *arena);

static inline char *job_place_inline(struct admitted_job *job, char *arena) {
    return task_place_inline(&job->task, job->inline_roles, arena);
}

struct named_job job_as_named(const struct admitted_job *job);

static inline struct byte_range operand_range(const struct admitted_job *job, unsigned role) {
    const struct span *span = &job->task.spans[role];
    return (struct byte_range){(uintptr_t)span->address,
                               (uintptr_t)span->address + span_bytes(span)};
}

/* Gives the pool's memory back. */
void jobs_trim(void);
