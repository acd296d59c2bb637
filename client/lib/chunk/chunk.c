#include "client/lib/chunk/chunk.h"

#include "client/lib/chunk/cuts.h"

static void run_cut(struct chunked_run *run, const struct checked_job *job) {
    if (job_plain_bytes(job) <= chunk_budget(0))
        run_whole(run, job);
    else if (job->wire.recipe.kind == KIND_REDUCE)
        run_reduce(run, job);
    else if (job->wire.recipe.kind == KIND_SCALE)
        run_scale(run, job);
    else
        run_elements(run, job);
}

/* The chunks fill private memory, and one job copies that into the named buffer. */
static void run_into_named(struct chunked_run *run, const struct checked_job *job) {
    gpujob_array named = job_array(job, ROLE_OUTPUT);
    SCRATCH scratch = make_scratch(run, array_bytes(named));
    if (!scratch)
        return;
    struct checked_job rehearsal = *job;
    set_array(&rehearsal, ROLE_OUTPUT, gpujob_slice(scratch, named.type, 0, named.count));
    run_cut(run, &rehearsal);
    if (!run->total.status)
        run_copy(run, named, job_array(&rehearsal, ROLE_OUTPUT));
}

/* A named buffer is read at one moment, and written at one. */
static void run_job(struct chunked_run *run, const struct checked_job *job) {
    enum kind kind = job->wire.recipe.kind;
    bool into_named = role_is_named(job, ROLE_OUTPUT);
    if (kind == KIND_FILL && job_plain_bytes(job))
        run_elements(run, job);
    else if (kind == KIND_ATOMIC && is_sparse(job))
        run_sparse(run, job);
    else if (kind == KIND_ATOMIC || role_is_named(job, ROLE_INPUT) ||
             role_is_named(job, ROLE_AUX) || (into_named && job_plain_bytes(job) <= LARGEST_CHUNK))
        run_whole(run, job);
    else if (into_named)
        run_into_named(run, job);
    else
        run_cut(run, job);
}

void chunks_run(struct flights *flights, struct buffers *buffers, const struct checked_job *job,
                gpujob_result *result) {
    struct chunked_run run = {flights->link, flights, buffers, job,
                              .wait = usual_wait(flights->link)};
    link_flush(run.link);
    run_job(&run, job);
    *result = run.total;
    if (result->status && !run.touched && (run.stopped || role_is_named(job, ROLE_OUTPUT)))
        result->effect = GPUJOB_DID_NOT_RUN;
    else if (run.stopped)
        result->effect = GPUJOB_MAY_HAVE_RUN;
}
