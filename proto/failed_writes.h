/* The memory that one client's failed jobs were to write. A later job that reads any of it fails
 * too, until the client knows of the failure or a job overwrites those bytes. The daemon keeps a
 * set for each connection's buffers, and the library one for what the daemon cannot see.
 *
 * Jobs are placed in the client's order by a sequence number, since a job's turn may come after a
 * later one has failed or been acknowledged. The set errs only toward failing a read: it never
 * drops a failure to make room. */
#pragma once

#include "proto/job.h"
#include "proto/ranges.h"

/* The bytes of a range; or where `step` is not 0, only the first `run` of every `step`, counted
 * from the address `origin`. */
struct footprint {
    struct wide_range range;
    uint64_t origin, run, step;
};

/* One operand of a job. */
struct memory_use {
    struct footprint bytes;
    uint64_t sequence;
    bool is_atomic_target;
};

/* All zeros is empty, with no limit. */
struct failed_writes {
    /* By address. The second has the targets of atomic jobs that failed only for an earlier
     * failure. Those do not stop other atomic jobs, or one failure would run on for ever in a
     * stream that always has jobs in flight. */
    struct range_node *by_address[2];
    struct range_node *by_job, *by_expiry; /* the unknown ones, and the known */
    uint64_t count;
    /* On `count`. From half of it on, overwriting the middle of a range leaves the range whole. */
    uint64_t limit;
    /* A failure did not fit the limit, or memory, so every read fails until the set is cleared. */
    bool overflowed;
};

static inline bool failed_writes_any(const struct failed_writes *set) {
    return set->count || set->overflowed;
}

/* ---- By the job. A role with no memory in this set has an empty range. ---- */

/* For a job whose turn has come. Fails if it reads what an earlier job failed to write; if not,
 * what it overwrites may be read from now on. */
bool failed_writes_check(struct failed_writes *set, const struct recipe *recipe,
                         const struct wide_range ranges[ROLE_END], uint64_t sequence,
                         struct failure *failure);

/* Notes the written roles of a job that failed. */
void failed_writes_add_job(struct failed_writes *set, const struct recipe *recipe,
                           const struct wide_range ranges[ROLE_END], uint64_t sequence,
                           uint64_t job, enum status status);

/* The job's failure does not hold for jobs from `sequence` on. */
void failed_writes_know(struct failed_writes *set, uint64_t job, uint64_t sequence);

/* Frees the known failures that hold only for jobs before `sequence`, which have had their turn. */
void failed_writes_expire(struct failed_writes *set, uint64_t sequence);

void failed_writes_clear(struct failed_writes *set);

/* ---- By the operand ---- */

/* `name` is the operand's, for the message. */
bool failed_writes_check_read(const struct failed_writes *set, const struct memory_use *read,
                              const char *name, struct failure *failure);
void failed_writes_overwrite(struct failed_writes *set, const struct memory_use *write);
void failed_writes_add(struct failed_writes *set, const struct memory_use *write, uint64_t job,
                       enum status status);
