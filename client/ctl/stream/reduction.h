/* Reductions of arrays of any size. */
#pragma once

#include "client/ctl/stream/pipeline.h"

struct extents {
    uint64_t outer, length, inner;
};

struct array_reduction {
    const struct array *input, *output;
    struct extents extents;     /* in states, where the job is from states */
    const struct array *second; /* the other input of an operation on pairs */
};

/* The elements of the output's type that one result takes. */
uint64_t result_width(const gpujob_job *job);

bool reduce_arrays(gpujob_job job, const struct array_reduction *reductions, size_t count,
                   gpujob_result *tallies);
