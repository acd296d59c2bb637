/* Jobs that cannot be cut. Plain operands that do not fit one chunk go to private device memory. */
#include "client/lib/chunk/cuts.h"

enum { DEVICE_ALIGNMENT = 256 };

void destroy_scratch(gpujob_buffer **scratch) {
    if (*scratch)
        buffer_destroy(*scratch);
}

gpujob_buffer *make_scratch(struct chunked_run *run, uint64_t bytes) {
    struct failure failure;
    gpujob_buffer *scratch =
        buffer_create(run->buffers, run_wait(run), BUFFER_DEVICE, bytes, true, &failure);
    if (!scratch)
        run_fail(run, &failure);
    return scratch;
}

/* The operands that stay behind fit in one chunk together. */
static bool moves_to_device(const struct checked_job *job, int role) {
    return job_plain_bytes(job) > LARGEST_CHUNK &&
           role_plain_bytes(job, role) > LARGEST_CHUNK / ROLE_END;
}

void run_whole(struct chunked_run *run, const struct checked_job *job) {
    uint64_t offsets[ROLE_END + 1] = {0};
    for (int role = 0; role < ROLE_END; role++) {
        uint64_t bytes = moves_to_device(job, role) ? role_bytes(job, role) : 0;
        offsets[role + 1] = offsets[role] + roundup(bytes, DEVICE_ALIGNMENT);
    }
    SCRATCH scratch = offsets[ROLE_END] ? make_scratch(run, offsets[ROLE_END]) : NULL;
    struct checked_job moved = *job;
    for (int role = 0; role < ROLE_END && scratch; role++) {
        gpujob_array plain = job_array(job, role);
        if (!moves_to_device(job, role))
            continue;
        set_array(&moved, role,
                  gpujob_slice(scratch, plain.type, offsets[role] / type_size((int)plain.type),
                               plain.count));
        if (role_is_read(&job->wire.recipe, role))
            run_copy(run, job_array(&moved, role), plain);
    }
    run_chunks(run, &moved, 1, NULL, NULL);
    for (int role = 0; role < ROLE_END && !run->total.status; role++)
        if (moves_to_device(job, role) && role_is_written(&job->wire.recipe, role))
            run_copy(run, job_array(job, role), job_array(&moved, role));
}
