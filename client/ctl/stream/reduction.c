#include "client/ctl/stream/reduction.h"

#include "client/ctl/base/scope.h"

uint64_t result_width(const gpujob_job *job) {
    if (job->flags & GPUJOB_TO_STATE)
        return gpujob_state_size(job->op);
    return job->op == GPUJOB_STATS ? sizeof(gpujob_stats) / sizeof(uint64_t) : 1;
}

bool reduce_arrays(gpujob_job job, const struct array_reduction *reductions, size_t count,
                   gpujob_result *tallies) {
    struct array_job *array_jobs = scope_allocate(count, sizeof *array_jobs), *end = array_jobs;
    job.kind = GPUJOB_REDUCE;
    for (const struct array_reduction *each = reductions; each < reductions + count; each++) {
        job.outer = each->extents.outer;
        job.length = each->extents.length;
        job.inner = each->extents.inner;
        if (job.outer && job.inner)
            *end++ = (struct array_job){each->input->name, job, each->input, each->output,
                                        .aux = each->second};
    }
    return pipeline_run(array_jobs, (size_t)(end - array_jobs), tallies);
}
