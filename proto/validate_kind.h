/* job_validate's checks for each kind of job, which follow those for all kinds, and what they
 * share. */
#pragma once

#include <inttypes.h>

#include "proto/names.h"
#include "proto/validate.h"

#define INVALID(...) fail(failure, STATUS_INVALID, __VA_ARGS__)

bool validate_reduce(struct job *job, struct failure *failure);
bool validate_atomic(struct job *job, struct failure *failure);
bool validate_scale(struct job *job, struct failure *failure);

/* Sticks at UINT64_MAX, which no operand's count can equal. */
static inline uint64_t times(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline bool check_count(const struct job *job, int role, uint64_t count,
                               struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    if (operand->place <= PLACE_SCALAR || operand->count == count)
        return true;
    return INVALID("the %s has %" PRIu64 " elements, and the job needs %" PRIu64,
                   role_name(&job->recipe, role), operand->count, count);
}

static inline bool check_type(const struct job *job, int role, int type, struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    if (operand->place == PLACE_NONE || operand->type == type)
        return true;
    return INVALID("the %s is %s, and must be %s", role_name(&job->recipe, role),
                   type_name(operand->type), type_name(type));
}

static inline void resolve_extents(struct recipe *recipe, uint64_t input_elements) {
    if (!recipe->outer && !recipe->length && !recipe->inner) {
        recipe->outer = recipe->inner = 1;
        recipe->length = input_elements;
    }
}
