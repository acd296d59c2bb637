/* The checks that make a job safe to run, shared by the library and the daemon. */
#pragma once

#include "proto/job.h"

/* Checks all that does not depend on the buffers, and replaces the recipe's defaults (round,
 * extents, stride, tiles) with their values. After it no operand's bytes overflow 2^62, offset
 * included. Inline data is read only for bin axes, and its size is not checked here. */
bool job_validate(struct job *job, struct failure *failure);

/* Where an operand's bytes lie, in any one address space; empty if it has none. */
struct byte_range {
    uint64_t begin, end;
};

static inline bool bytes_overlap(struct byte_range a, struct byte_range b) {
    return a.begin < b.end && b.begin < a.end && a.begin < a.end && b.begin < b.end;
}

/* Refuses a written operand that overlaps another, but for a convert exactly in place whose
 * overflow mode is not OVERFLOW_ERROR. */
bool job_validate_overlap(const struct recipe *recipe, const struct byte_range ranges[ROLE_END],
                          struct failure *failure);

/* Whether some value of the one type makes a convert to the other fail. */
bool convert_can_fail(const struct recipe *recipe, int from, int to);

/* The type of a reduction's result where the user names none. For two inputs, give their
 * type_joint. */
int reduce_result_type(int op, int input_type);

const char *role_name(const struct recipe *recipe, int role);
