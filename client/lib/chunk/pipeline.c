#include "client/lib/chunk/pipeline.h"

#include "client/lib/base/result.h"
#include "client/lib/buffer/pool.h"
#include "client/lib/job/send.h"
#include "proto/number.h"

enum {
    DEPTH = 4, /* chunks under way: one for each of two lanes, one waiting, and one being copied */
    SMALLEST_CHUNK = 2 << 20,
    USUAL_CHUNKS = 32, /* fewer would not repay the making of larger buffers */
    OPERAND_ALIGNMENT = 256,
};

_Static_assert(ROLE_END *OPERAND_ALIGNMENT < CHUNK_SLACK, "a chunk's operands must fit aligned");

uint64_t chunk_budget(uint64_t plain_bytes) {
    uint64_t size = SMALLEST_CHUNK;
    while (size < LARGEST_CHUNK && 2 * size <= plain_bytes / USUAL_CHUNKS)
        size *= 2;
    return size - CHUNK_SLACK;
}

static void run_add(struct chunked_run *run, const gpujob_result *result) {
    result_merge(&run->total, result, job_array(run->whole, ROLE_OUTPUT));
    run->stopped |= result->status && !result_blames_data(result);
}

void run_fail(struct chunked_run *run, const struct failure *failure) {
    gpujob_result result = result_of_failure(failure);
    run_add(run, &result);
}

struct wait *run_wait(struct chunked_run *run) {
    run->wait.deadline = run->stopped; /* long past, so that what is still in flight is cancelled */
    run->wait.expires = run->whole->expires;
    return &run->wait;
}

void *run_allocate(struct chunked_run *run, uint64_t bytes) {
    void *memory = calloc(1, bytes + !bytes);
    if (!memory) {
        struct failure failure;
        fail_with_errno(&failure, "cannot find memory to cut the job into chunks");
        run_fail(run, &failure);
    }
    return memory;
}

struct checked_job own_job(const struct chunked_run *run, enum kind kind, gpujob_array output,
                           gpujob_array input) {
    struct checked_job job = {
        .wire.recipe = {.kind = kind,
                        .round = round_resolved(ROUND_DEFAULT, (int)output.type),
                        .stride = 1},
        .expires = run->whole->expires,
    };
    set_array(&job, ROLE_INPUT, input);
    set_array(&job, ROLE_OUTPUT, output);
    return job;
}

void narrow(struct checked_job *job, int role, uint64_t first, uint64_t count) {
    struct operand *operand = &job->wire.operands[role];
    if (operand->place < PLACE_INLINE)
        return;
    if (operand->place == PLACE_BUFFER)
        operand->offset += first;
    else if (first)
        operand->data = (const char *)operand->data + first * type_size(operand->type);
    operand->count = count;
}

/* ---- Copying ---- */

/* Runs of `size` bytes, but for the last, which ends with the operand. */
struct operand_copy {
    char *to;
    const char *from;
    uint64_t bytes, size, to_step, from_step;
    uint64_t runs_in_share;
};

/* Inlined for each constant size, a run of one element is one move. */
PORTABLE void copy_runs(const struct operand_copy copy, uint64_t first, uint64_t end, size_t size) {
    for (uint64_t run = first; run < end; run++)
        memcpy(copy.to + run * copy.to_step, copy.from + run * copy.from_step, size);
}

static void copy_share(const void *argument, uint64_t share) {
    const struct operand_copy *copy = argument;
    uint64_t first = share * copy->runs_in_share;
    uint64_t end = MIN(first + copy->runs_in_share, divide_up(copy->bytes, copy->size));
    if (copy->size == 1)
        copy_runs(*copy, first, end, 1);
    else if (copy->size == 2)
        copy_runs(*copy, first, end, 2);
    else if (copy->size == 4)
        copy_runs(*copy, first, end, 4);
    else
        copy_runs(*copy, first, end, MIN(copy->size, copy->bytes - first * copy->size));
}

static uint64_t room_for(const struct checked_job *job, int role) {
    if (role_is_axes(&job->wire.recipe, role))
        return 0;
    return roundup(role_plain_bytes(job, role), OPERAND_ALIGNMENT);
}

static void copy_operand(struct copiers *copiers, const struct job_chunk *chunk, int role,
                         char *in_buffer, bool inward) {
    const struct operand *plain = &chunk->job.wire.operands[role];
    struct spacing spacing = chunk->spacings[role];
    uint64_t size = spacing.run ? spacing.run * type_size(plain->type) : COPY_SHARE;
    uint64_t step = spacing.run ? spacing.step * type_size(plain->type) : COPY_SHARE;
    uint64_t bytes = role_bytes(&chunk->job, role), runs = divide_up(COPY_SHARE, size);
    struct operand_copy copy =
        inward
            ? (struct operand_copy){in_buffer, plain->data, bytes, size, size, step, runs}
            : (struct operand_copy){(char *)plain->data, in_buffer, bytes, size, step, size, runs};
    copiers_run(copiers, divide_up(bytes, runs * size), copy_share, &copy);
}

static void copy_operands(const struct job_chunk *chunk, const gpujob_buffer *buffer, bool inward) {
    char *in_buffer = buffer->data;
    link_unlock(buffer->owner->link);
    for (int role = 0; role < ROLE_END; role++) {
        uint64_t room = room_for(&chunk->job, role);
        if (room && (inward ? role_is_read : role_is_written)(&chunk->job.wire.recipe, role))
            copy_operand(&buffer->owner->copiers, chunk, role, in_buffer, inward);
        in_buffer += room;
    }
    link_lock(buffer->owner->link);
}

/* ---- Running ---- */

struct chunk_in_flight {
    struct job_chunk chunk;
    gpujob_buffer *buffer; /* NULL if there is nothing to copy */
    struct flight *flight;
};

static struct checked_job job_in_buffer(const struct checked_job *job, gpujob_buffer *buffer) {
    struct checked_job moved = *job;
    uint64_t offset = 0;
    for (int role = 0; role < ROLE_END; role++) {
        gpujob_array plain = job_array(job, role);
        if (room_for(job, role))
            set_array(
                &moved, role,
                gpujob_slice(buffer, plain.type, offset / type_size((int)plain.type), plain.count));
        offset += room_for(job, role);
    }
    return moved;
}

static bool send_chunk(struct chunked_run *run, struct chunk_in_flight *sent,
                       struct failure *failure) {
    struct checked_job job = job_in_buffer(&sent->chunk.job, sent->buffer);
    if (job_has_expired(&job))
        return fail(failure, STATUS_TIMED_OUT, "the job's deadline passed between two chunks");
    if (!wait_may_go_on(run->link, &run->wait, failure) ||
        !(sent->flight = flight_new(run->flights, &job, 0, false, failure)))
        return false;
    bool is_sent = flight_send(run->flights, run_wait(run), sent->flight, &job, failure);
    if (!is_sent)
        flight_discard(run->flights, sent->flight);
    link_flush(run->link);
    return is_sent;
}

static bool start_chunk(struct chunked_run *run, struct chunk_in_flight *sent,
                        struct failure *failure) {
    uint64_t room = 0;
    for (int role = 0; role < ROLE_END; role++)
        room += room_for(&sent->chunk.job, role);
    if (room && !(sent->buffer = pool_take(run->buffers, run_wait(run), room, failure)))
        return false;
    if (room)
        copy_operands(&sent->chunk, sent->buffer, true);
    if (send_chunk(run, sent, failure))
        return true;
    if (room)
        pool_return(sent->buffer);
    return false;
}

/* A chunk that fails is never copied out, so it can have changed only what it wrote in place. */
static bool touches_callers_memory(const struct chunked_run *run, const struct checked_job *chunk,
                                   const gpujob_result *result) {
    for (int role = 0; role < ROLE_END; role++) {
        bool in_place = !role_is_plain(chunk, role) && result->effect != GPUJOB_DID_NOT_RUN;
        if (role_is_written(&chunk->wire.recipe, role) && (!result->status || in_place) &&
            ranges_overlap(job_range(chunk, role), job_range(run->whole, role)))
            return true;
    }
    return false;
}

static void renumber_offender(const struct job_chunk *chunk, gpujob_result *result) {
    uint64_t index = result->first_bad_index;
    struct spacing states = chunk->states;
    if (result->status == GPUJOB_BAD_STATE && states.run)
        result->first_bad_index =
            chunk->first_state + index / states.run * states.step + index % states.run;
    else
        result->first_bad_index += chunk->first_result;
}

static void finish_chunk(struct chunked_run *run, const struct chunk_in_flight *sent) {
    gpujob_result result;
    run->wait.brief = true;
    flight_await(run->flights, run_wait(run), sent->flight, &result);
    run->wait.brief = false;
    if (result_blames_data(&result))
        renumber_offender(&sent->chunk, &result);
    run->touched |= touches_callers_memory(run, &sent->chunk.job, &result);
    run_add(run, &result);
    if (!sent->buffer)
        return;
    if (!result.status)
        copy_operands(&sent->chunk, sent->buffer, false);
    if (result.status && result.effect == GPUJOB_MAY_HAVE_RUN && !result_blames_data(&result))
        buffer_destroy(sent->buffer); /* the daemon may yet write to it */
    else
        pool_return(sent->buffer);
}

void run_chunks(struct chunked_run *run, const struct checked_job *job, uint64_t count,
                chunk_cutter *cut, const void *plan) {
    struct chunk_in_flight under_way[DEPTH];
    uint64_t started = 0, finished = 0, depth = DEPTH;
    while (finished < started || (started < count && !run->stopped)) {
        if (started == count || run->stopped || started - finished == depth) {
            finish_chunk(run, &under_way[finished++ % DEPTH]);
            continue;
        }
        struct failure failure;
        struct chunk_in_flight *next = &under_way[started % DEPTH];
        *next = (struct chunk_in_flight){.chunk.job = *job};
        if (cut)
            cut(plan, started, &next->chunk);
        if (start_chunk(run, next, &failure))
            started++;
        else if (!next->buffer && finished < started && !wait_was_cut_short(&failure))
            depth = started - finished; /* as at a limit on pinned memory: use the buffers it has */
        else
            run_fail(run, &failure);
    }
}
