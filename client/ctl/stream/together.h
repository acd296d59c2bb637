/* Small jobs that share one round trip to the daemon, which would be most of each one's time. */
#pragma once

#include "gpujob.h"

enum { MOST_TOGETHER = 64, SMALL_JOB = 128 << 10 /* local bytes */ };

/* What an operand has in a file or in plain memory. */
static inline uint64_t local_bytes(gpujob_array operand) {
    bool is_local = operand.place == GPUJOB_STORED || operand.place == GPUJOB_PLAIN;
    return is_local ? operand.count * gpujob_type_size(operand.type) : 0;
}

/* Gives each job its result. False, with a problem, if they could not all be run. The jobs do not
 * read their outputs. For the main thread. */
bool run_together(gpujob_job *jobs, size_t count, gpujob_result *results);
