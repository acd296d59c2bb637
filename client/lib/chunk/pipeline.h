/* Carries a job's chunks through host buffers. While the daemon runs a few, the calling thread and
 * the copiers copy one out and the next one in. A failure on data lets the other chunks
 * run, to complete its count; any other stops them. */
#pragma once

#include "client/lib/chunk/copy.h"
#include "client/lib/job/flight.h"

struct chunked_run {
    struct link *link;
    struct flights *flights;
    struct buffers *buffers;
    const struct checked_job *whole; /* the caller's */
    struct wait wait;
    gpujob_result total;
    bool stopped; /* by a failure that is not on data */
    bool touched; /* the caller's outputs may have changed */
};

struct job_chunk {
    struct checked_job job;
    struct spacing spacings[ROLE_END];
    /* Where a reduction's results and input states lie among the whole's, to renumber offenders. */
    uint64_t first_result, first_state;
    struct spacing states;
};

/* Narrows `chunk`, which starts as the whole job, to its part. */
typedef void chunk_cutter(const void *plan, uint64_t number, struct job_chunk *chunk);

/* The most plain bytes in a chunk. */
enum { CHUNK_SLACK = 2 << 10, LARGEST_CHUNK = (8 << 20) - CHUNK_SLACK };

/* The size of chunk that suits a job of this size. */
uint64_t chunk_budget(uint64_t plain_bytes);

/* One chunk with no cutter is the whole job. */
void run_chunks(struct chunked_run *run, const struct checked_job *job, uint64_t count,
                chunk_cutter *cut, const void *plan);

/* The run's wait, with its whole timeout again. */
struct wait *run_wait(struct chunked_run *run);

void run_fail(struct chunked_run *run, const struct failure *failure);

/* Zeroed memory that the caller frees; or NULL, and the run has failed. */
void *run_allocate(struct chunked_run *run, uint64_t bytes);

/* A job of the library's own making, with the defaults that job_validate would give it. */
struct checked_job own_job(const struct chunked_run *run, enum kind kind, gpujob_array output,
                           gpujob_array input);

/* Keeps elements [first, first + count) of an operand. A scalar stands for any part of itself. */
void narrow(struct checked_job *job, int role, uint64_t first, uint64_t count);

static inline void set_array(struct checked_job *job, int role, gpujob_array array) {
    job_set_array(job, role, &array);
}

/* The plain bytes that `count` elements of an operand put in a chunk. */
static inline uint64_t plain_bytes_of(const struct checked_job *job, int role, uint64_t count) {
    return role_is_plain(job, role) ? count * type_size(job->wire.operands[role].type) : 0;
}

static inline uint64_t role_plain_bytes(const struct checked_job *job, int role) {
    return plain_bytes_of(job, role, job->wire.operands[role].count);
}
