#include "client/lib/chunk/pipeline.h"

#include "client/lib/base/result.h"
#include "client/lib/buffer/pool.h"
#include "client/lib/job/send.h"
#include "proto/number.h"

enum {
    DEPTH = 4, /* chunks under way: one for each of two lanes, and two being copied */
    SMALLEST_CHUNK = 2 << 20,
    USUAL_CHUNKS = 32,               /* fewer would not repay the making of larger buffers */
    STORED_INLINE_BYTES = 128 << 10, /* one small file does not repay the making of a buffer */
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
    result_merge(&run->total, result, job_array(run->whole, ROLE_OUTPUT),
                 run->whole->wire.recipe.inner);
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

/* ---- One chunk ---- */

struct chunk_in_flight {
    struct job_chunk chunk;
    char *memory; /* for its plain operands: a host buffer's, or if they go inline its own */
    gpujob_buffer *buffer;
    struct flight *flight;
    bool may_be_written; /* the memory, by a job that was given up */
};

static uint64_t room_for(const struct checked_job *job, int role) {
    if (role_is_axes(&job->wire.recipe, role))
        return 0;
    return roundup(role_plain_bytes(job, role), OPERAND_ALIGNMENT);
}

static bool take_memory(struct chunked_run *run, struct chunk_in_flight *next,
                        struct failure *failure) {
    uint64_t room = 0;
    for (int role = 0; role < ROLE_END; role++)
        room += room_for(&next->chunk.job, role);
    if (room <= (run->whole->stored_roles ? STORED_INLINE_BYTES : QUICK_INLINE_BYTES))
        return (next->memory = malloc(room + 1)) ||
               fail_with_errno(failure, "cannot find memory for a chunk of the job");
    next->buffer = pool_take(run->buffers, run_wait(run), room, failure);
    next->memory = next->buffer ? next->buffer->data : NULL;
    return next->buffer;
}

static void release_memory(const struct chunk_in_flight *done) {
    if (!done->buffer)
        free(done->memory);
    else if (done->may_be_written)
        buffer_destroy(done->buffer);
    else
        pool_return(done->buffer);
}

static void list_copies(struct copy_list *list, const struct chunk_in_flight *each, bool inward) {
    const struct checked_job *job = &each->chunk.job;
    char *packed = each->memory;
    for (int role = 0; role < ROLE_END; packed += room_for(job, role++))
        if (room_for(job, role) &&
            (inward ? role_is_read : role_is_written)(&job->wire.recipe, role))
            copy_list_add(list, job, role, each->chunk.spacings[role], packed, inward);
}

static struct checked_job packed_job(const struct chunk_in_flight *next) {
    struct checked_job job = next->chunk.job;
    for (uint64_t role = 0, offset = 0; role < ROLE_END; role++) {
        gpujob_array plain = job_array(&job, (int)role);
        uint64_t room = room_for(&job, (int)role);
        if (room)
            set_array(&job, (int)role,
                      next->buffer ? gpujob_slice(next->buffer, plain.type,
                                                  offset / type_size((int)plain.type), plain.count)
                                   : gpujob_plain(next->memory + offset, plain.type, plain.count));
        offset += room;
    }
    return job;
}

static bool send_chunk(struct chunked_run *run, struct chunk_in_flight *next,
                       struct failure *failure) {
    struct checked_job job = packed_job(next);
    if (job_has_expired(&job))
        return fail(failure, STATUS_TIMED_OUT, "the job's deadline passed between two chunks");
    if (!wait_may_go_on(run->link, &run->wait, failure) ||
        !(next->flight = flight_new(run->flights, &job, 0, false, failure)))
        return false;
    bool sent = flight_send(run->flights, run_wait(run), next->flight, &job, failure);
    if (!sent)
        flight_discard(run->flights, next->flight);
    link_flush(run->link);
    return sent;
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

/* Whether it succeeded. */
static bool await_chunk(struct chunked_run *run, struct chunk_in_flight *oldest) {
    gpujob_result result;
    run->wait.brief = true;
    flight_await(run->flights, run_wait(run), oldest->flight, &result);
    run->wait.brief = false;
    if (result_blames_data(&result))
        renumber_offender(&oldest->chunk, &result);
    else
        oldest->may_be_written = result.status && result.effect == GPUJOB_MAY_HAVE_RUN;
    run->touched |= touches_callers_memory(run, &oldest->chunk.job, &result);
    run_add(run, &result);
    return !result.status;
}

/* ---- All of them ---- */

/* Each turn takes the oldest chunk out, or a new one in, or both. */
void run_chunks(struct chunked_run *run, const struct checked_job *job, uint64_t count,
                chunk_cutter *cut, const void *plan) {
    struct chunk_in_flight under_way[DEPTH];
    uint64_t started = 0, finished = 0, depth = DEPTH;
    while (finished < started || (started < count && !run->stopped)) {
        struct chunk_in_flight *oldest = NULL, *next = NULL;
        struct copy_list list;
        struct failure failure;
        uint64_t held = started - finished;
        list.count = 0;
        if (held && (held + 1 >= depth || started == count || run->stopped)) {
            oldest = &under_way[finished++ % DEPTH];
            if (await_chunk(run, oldest))
                list_copies(&list, oldest, false);
        }
        if (held < depth && started < count && !run->stopped) {
            next = &under_way[started % DEPTH];
            *next = (struct chunk_in_flight){.chunk.job = *job};
            if (cut)
                cut(plan, started, &next->chunk);
            if (take_memory(run, next, &failure))
                list_copies(&list, next, true);
            else if (held && !wait_was_cut_short(&failure))
                depth = held; /* as at a limit on pinned memory: make do with the buffers it has */
            else
                run_fail(run, &failure);
        }
        bool has_next = next && next->memory;
        if ((list.count && !copy_list_run(&list, run->buffers, &failure)) ||
            (has_next && !send_chunk(run, next, &failure)))
            run_fail(run, &failure);
        if (has_next && run->stopped)
            release_memory(next);
        else
            started += has_next;
        if (oldest)
            release_memory(oldest);
    }
}
