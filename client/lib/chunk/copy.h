/* Copies between a chunk's plain operands, in memory or stored, and the one stretch of memory where
 * the daemon finds them. The copiers share them out. */
#pragma once

#include "client/lib/job/checked_job.h"

/* A plain operand that is not one run of elements, but several, evenly spaced. */
struct spacing {
    uint64_t run, step; /* in elements; both 0 where there are no gaps */
};

/* Enough for one chunk on its way out and one on its way in. It starts with a count of 0. */
struct copy_list {
    unsigned count;
    struct operand_copy {
        const gpujob_storage *storage; /* or NULL */
        char *plain;
        char *packed;
        bool inward;
        uint64_t bytes, run_bytes, step_bytes; /* the last run ends with the operand */
        uint64_t runs_in_share, shares;
    } copies[2 * ROLE_END];
    _Atomic(const struct operand_copy *) failed;
};

void copy_list_add(struct copy_list *list, const struct checked_job *job, int role,
                   struct spacing spacing, char *packed, bool inward);

/* It unlocks the link meanwhile. */
bool copy_list_run(struct copy_list *list, struct buffers *buffers, struct failure *failure);
