/* A caller's job once it has been checked: its defaults are spelt out, its slices lie within their
 * buffers, and plain memory inside a host buffer has become a slice of it. The chunks of a large
 * job have this form too, and it goes on the wire as it is. */
#pragma once

#include "client/lib/buffer/buffer.h"

/* A stored operand counts as plain, with an address of this plus its offset, so never a null one.
 */
enum { STORAGE_ORIGIN = 1 << 12 };

struct checked_job {
    struct job wire;                  /* but for its id, its deadline and its buffers' numbers */
    gpujob_buffer *buffers[ROLE_END]; /* of the slices */
    const gpujob_storage *storages[ROLE_END];
    unsigned plain_roles, stored_roles, slice_roles; /* a bit for each */
    uint64_t expires;                                /* on the monotonic clock; 0 for no deadline */
    /* A plain operand lies in a host buffer, yet is misaligned or reaches out of it. The daemon
     * cannot order this job with the others on that buffer. */
    bool aliases_buffer;
};

/* Even on failure, job_range says what the job was to write. */
bool job_check(struct checked_job *job, const gpujob_job *given, const struct buffers *buffers,
               struct failure *failure);

/* Refuses an output that overlaps another operand. The daemon does too, but it sees neither plain
 * addresses nor the whole of a job that comes in chunks. */
bool job_check_overlap(const struct checked_job *job, struct failure *failure);

gpujob_array job_array(const struct checked_job *job, int role);
void job_set_array(struct checked_job *job, int role, const gpujob_array *array);

/* Plain memory and host buffers share address space 0, and each storage has its own. Empty for a
 * scalar. */
struct wide_range job_range(const struct checked_job *job, int role);

uint64_t job_plain_bytes(const struct checked_job *job);

static inline bool job_has_expired(const struct checked_job *job) {
    return job->expires && clock_read() >= job->expires;
}

static inline bool role_is_plain(const struct checked_job *job, int role) {
    return job->plain_roles >> role & 1;
}

static inline bool role_is_stored(const struct checked_job *job, int role) {
    return job->stored_roles >> role & 1;
}

static inline bool role_is_named(const struct checked_job *job, int role) {
    return job->slice_roles >> role & 1 && job->buffers[role]->sort == BUFFER_NAMED;
}

/* Bin axes travel inside the job, wherever the caller keeps them. */
static inline bool role_is_axes(const struct recipe *recipe, int role) {
    return role == ROLE_AUX && recipe->flags & FLAG_BIN;
}

static inline uint64_t role_bytes(const struct checked_job *job, int role) {
    return job->wire.operands[role].count * type_size(job->wire.operands[role].type);
}

static inline uint64_t array_bytes(gpujob_array array) {
    return array.place >= GPUJOB_PLAIN ? array.count * type_size((int)array.type) : 0;
}

/* The same bytes as unsigned integers, which a convert copies bit for bit. */
gpujob_array array_as_words(gpujob_array array, unsigned width);
