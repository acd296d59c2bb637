/* Jobs in which each element stands alone, so that they can be cut anywhere. */
#include "client/lib/chunk/cuts.h"

enum { ELEMENT_GRAIN = 1024 }; /* chunks of whole grains keep their operands' alignment */

struct element_plan {
    uint64_t count, each;
};

/* A strided fill of plain memory is made without gaps, and spread as it is copied out. A stored one
 * is read and written with its gaps, since a call for each element would be slow. */
static void cut_elements(const void *plan, uint64_t number, struct job_chunk *chunk) {
    const struct element_plan *elements = plan;
    struct checked_job *job = &chunk->job;
    uint64_t first = number * elements->each;
    uint64_t count = MIN(elements->each, elements->count - first);
    narrow(job, ROLE_INPUT, first, count);
    uint64_t stride = job->wire.recipe.stride;
    bool with_gaps = role_is_stored(job, ROLE_OUTPUT);
    narrow(job, ROLE_OUTPUT, first * stride, with_gaps ? (count - 1) * stride + 1 : count);
    if (stride > 1 && !with_gaps) {
        chunk->spacings[ROLE_OUTPUT] = (struct spacing){1, stride};
        job->wire.recipe.stride = 1;
    }
    job->wire.recipe.base += first;
    if (job->wire.recipe.kind == KIND_SCALE) {
        job->wire.recipe.outer = job->wire.recipe.tile_rows = 1;
        job->wire.recipe.length = job->wire.recipe.tile_columns = count;
    }
}

void run_elements(struct chunked_run *run, const struct checked_job *job) {
    uint64_t count = divide_up(job->wire.operands[ROLE_OUTPUT].count, job->wire.recipe.stride);
    uint64_t bytes_each = plain_bytes_of(job, ROLE_INPUT, 1) + plain_bytes_of(job, ROLE_OUTPUT, 1);
    uint64_t grains = chunk_budget(count * bytes_each) / MAX(bytes_each, 1) / ELEMENT_GRAIN;
    uint64_t spread = role_is_stored(job, ROLE_OUTPUT) ? job->wire.recipe.stride : 1;
    struct element_plan plan = {count, divide_up(grains * ELEMENT_GRAIN, spread)};
    run_chunks(run, job, divide_up(count, plan.each), cut_elements, &plan);
}

void run_copy(struct chunked_run *run, gpujob_array output, gpujob_array input) {
    unsigned width = type_size((int)output.type);
    struct checked_job copy =
        own_job(run, KIND_CONVERT, array_as_words(output, width), array_as_words(input, width));
    if (job_plain_bytes(&copy))
        run_elements(run, &copy);
    else
        run_chunks(run, &copy, 1, NULL, NULL);
}
