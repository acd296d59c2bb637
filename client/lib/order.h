/* An order is a caller's job once it has been checked: its defaults are spelt out, its slices lie
 * within their buffers, and plain memory inside a host buffer has become a slice of it. */
#pragma once

#include <sys/param.h>

#include "gpujob.h"
#include "proto/job.h"
#include "proto/ranges.h"

struct order {
    struct recipe recipe;
    gpujob_array arrays[ROLE_END];
    uint64_t expires; /* on the monotonic clock; 0 for no deadline */
};

/* An order as it goes on the wire, but for its id, its deadline and its buffers' numbers. */
struct draft {
    struct job job;
    uint64_t plain_bytes;
    unsigned plain_roles, slice_roles; /* a bit for each */
    /* A plain operand lies in a host buffer, yet is misaligned or reaches out of it. The daemon
     * cannot order this job with the others on that buffer. */
    bool aliases_buffer;
};

/* Takes the lowest role out of a set of them. */
static inline int take_role(unsigned *roles) {
    int role = __builtin_ctz(*roles);
    *roles &= *roles - 1;
    return role;
}

/* With the connection locked. On failure the arrays that could not be checked are left absent. */
bool order_make(struct order *order, struct draft *draft, gpujob *connection, const gpujob_job *job,
                struct failure *failure);

void draft_make(struct draft *draft, const struct order *order);

/* Refuses an output that overlaps another operand. The daemon does too, but it sees neither plain
 * addresses nor the whole of a staged job. */
bool order_check_overlap(const struct order *order, struct failure *failure);

uint64_t order_plain_bytes(const struct order *order);

/* The role that a job writes beside its output, if it writes any. */
static inline int second_written_role(const struct recipe *recipe) {
    return recipe->op == OP_QUANTIZE ? ROLE_AUX : ROLE_FETCH;
}

/* Bin axes travel inside the job, wherever the caller keeps them. */
static inline bool role_is_axes(const struct recipe *recipe, int role) {
    return role == ROLE_AUX && recipe->flags & FLAG_BIN;
}

static inline uint64_t array_bytes(const gpujob_array *array) {
    return array->place >= GPUJOB_PLAIN ? array->count * type_size((int)array->type) : 0;
}

/* Elements [first, first + count) of an array. A scalar stands for any part of itself. */
gpujob_array array_part(gpujob_array array, uint64_t first, uint64_t count);

/* The same bytes as unsigned integers, which a convert copies bit for bit. */
gpujob_array array_as_words(gpujob_array array, unsigned width);

/* Plain memory and host buffers share address space 0. */
struct wide_range array_range(const gpujob_array *array);

bool array_is_named(const gpujob_array *array);
