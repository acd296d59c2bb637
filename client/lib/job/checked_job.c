#include "client/lib/job/checked_job.h"

#include <inttypes.h>

#include "client/lib/base/public.h"
#include "proto/names.h"
#include "proto/validate.h"

gpujob_array array_as_words(gpujob_array array, unsigned width) {
    unsigned words = type_size((int)array.type) / width;
    array.type = (gpujob_type)type_unsigned_of_size(width);
    array.count *= words;
    array.offset *= words;
    return array;
}

/* In place, since copying a struct that was just written field by field stalls the processor. */
void job_set_array(struct checked_job *job, int role, const gpujob_array *array) {
    struct operand *operand = &job->wire.operands[role];
    *operand = (struct operand){0};
    job->plain_roles &= ~(1U << role);
    job->stored_roles &= ~(1U << role);
    job->slice_roles &= ~(1U << role);
    if (array->place == GPUJOB_ABSENT)
        return;
    operand->type = narrowed(array->type);
    operand->count = array->count;
    if (array->place == GPUJOB_SLICE) {
        operand->place = PLACE_BUFFER;
        operand->offset = array->offset;
        job->buffers[role] = array->buffer;
        job->slice_roles |= (unsigned)(array->buffer != NULL) << role;
    } else if (array->place == GPUJOB_PLAIN) {
        operand->place = PLACE_INLINE;
        operand->data = array->data;
        job->plain_roles |= 1U << role;
    } else if (array->place == GPUJOB_STORED) {
        operand->place = PLACE_INLINE;
        operand->offset = STORAGE_ORIGIN + array->offset * type_size(operand->type);
        job->storages[role] = array->data;
        job->plain_roles |= 1U << role;
        job->stored_roles |= 1U << role;
    } else {
        operand->place = array->place == GPUJOB_SCALAR ? PLACE_SCALAR : PLACE_END;
        operand->count = 1;
        operand->bits = array->bits;
    }
}

gpujob_array job_array(const struct checked_job *job, int role) {
    const struct operand *operand = &job->wire.operands[role];
    gpujob_type type = (gpujob_type)operand->type;
    if (operand->place == PLACE_BUFFER)
        return gpujob_slice(job->buffers[role], type, operand->offset, operand->count);
    if (role_is_stored(job, role))
        return gpujob_stored(job->storages[role], type,
                             (operand->offset - STORAGE_ORIGIN) / type_size(type), operand->count);
    if (operand->place == PLACE_INLINE)
        return gpujob_plain(operand->data, type, operand->count);
    return operand->place ? gpujob_scalar(type, operand->bits) : (gpujob_array){0};
}

struct wide_range job_range(const struct checked_job *job, int role) {
    const struct operand *operand = &job->wire.operands[role];
    wide_address begin = (uintptr_t)operand->data;
    if (job->slice_roles >> role & 1)
        begin = job->buffers[role]->extent.range.begin + operand->offset * type_size(operand->type);
    else if (role_is_stored(job, role))
        begin |= (wide_address)(uintptr_t)job->storages[role] << 64;
    else if (!role_is_plain(job, role))
        return (struct wide_range){0};
    return (struct wide_range){begin, begin + role_bytes(job, role)};
}

uint64_t job_plain_bytes(const struct checked_job *job) {
    uint64_t bytes = 0;
    FOR_EACH_ROLE (role, job->plain_roles)
        bytes += role_bytes(job, (int)role);
    return bytes;
}

static bool check_slice(const struct checked_job *job, int role, const struct buffers *buffers,
                        struct failure *failure) {
    const struct operand *slice = &job->wire.operands[role];
    const gpujob_buffer *buffer = job->buffers[role];
    if (!buffer || buffer->owner != buffers)
        return fail(failure, STATUS_INVALID, "the %s is not in a buffer of this connection",
                    role_name(&job->wire.recipe, role));
    uint64_t capacity = buffer->bytes >> __builtin_ctz(type_size(slice->type));
    if (slice->offset + slice->count > capacity)
        return fail(failure, STATUS_INVALID,
                    "the %s is out of range: it ends at element %" PRIu64
                    ", and its buffer holds %" PRIu64 " of %s",
                    role_name(&job->wire.recipe, role), slice->offset + slice->count, capacity,
                    type_name(slice->type));
    return true;
}

static bool check_stored(const struct checked_job *job, int role, struct failure *failure) {
    const struct recipe *recipe = &job->wire.recipe;
    const gpujob_storage *storage = job->storages[role];
    if (recipe->kind == KIND_ATOMIC)
        return fail(failure, STATUS_INVALID,
                    "an atomic job cannot have a stored %s; copy it to a buffer first",
                    role_name(recipe, role));
    bool reads = role_is_read(recipe, role) || role == ROLE_AUX;
    return (storage && (storage->read || !reads) &&
            (storage->write || !role_is_written(recipe, role))) ||
           fail(failure, STATUS_INVALID,
                "the storage of the %s lacks a function to read or write it",
                role_name(recipe, role));
}

static bool place_plain(struct checked_job *job, int role, const struct buffers *buffers,
                        struct failure *failure) {
    const struct operand *plain = &job->wire.operands[role];
    if (plain->count && !plain->data)
        return fail(failure, STATUS_INVALID, "the %s is a null pointer",
                    role_name(&job->wire.recipe, role));
    if (!buffers->by_address || role_is_axes(&job->wire.recipe, role))
        return true;
    struct wide_range range = job_range(job, role);
    const struct range_node *host = ranges_find(buffers->by_address, range);
    if (!host)
        return true;
    uint64_t offset = (uint64_t)(range.begin - host->range.begin);
    unsigned size = type_size(plain->type);
    gpujob_array slice =
        gpujob_slice(host->owner, (gpujob_type)plain->type, offset / size, plain->count);
    if (range_covers(host->range, range) && offset % size == 0)
        job_set_array(job, role, &slice);
    else
        job->aliases_buffer = true;
    return true;
}

bool job_check_overlap(const struct checked_job *job, struct failure *failure) {
    struct wide_range ranges[ROLE_END];
    for (int role = 0; role < ROLE_END; role++)
        ranges[role] = job_range(job, role);
    for (int written = ROLE_OUTPUT; written < ROLE_END; written++) {
        if (range_is_empty(ranges[written]) || !role_is_written(&job->wire.recipe, written))
            continue;
        struct byte_range in_its_space[ROLE_END] = {0};
        for (int role = 0; role < ROLE_END; role++)
            if (ranges[role].begin >> 64 == ranges[written].begin >> 64)
                in_its_space[role] =
                    (struct byte_range){(uint64_t)ranges[role].begin, (uint64_t)ranges[role].end};
        if (!job_validate_overlap(&job->wire.recipe, in_its_space, failure))
            return false;
    }
    return true;
}

bool job_check(struct checked_job *job, const gpujob_job *given, const struct buffers *buffers,
               struct failure *failure) {
    job->wire.recipe = recipe_of(given);
    job->plain_roles = job->stored_roles = job->slice_roles = job->aliases_buffer = 0;
    job->expires =
        given->timeout_us ? clock_read() + MIN(given->timeout_us, 1ULL << 50) * MICROSECONDS : 0;
    job_set_array(job, ROLE_INPUT, &given->input);
    job_set_array(job, ROLE_OUTPUT, &given->output);
    job_set_array(job, ROLE_INDEX, &given->index);
    job_set_array(job, ROLE_AUX, &given->aux);
    job_set_array(job, ROLE_FETCH, &given->fetch);
    FOR_EACH_ROLE (role, job->stored_roles)
        if (!check_stored(job, (int)role, failure))
            return false;
    if (!job_validate(&job->wire, failure))
        return false;
    for (int role = 0; role < ROLE_END; role++) {
        enum place place = job->wire.operands[role].place;
        if ((place == PLACE_BUFFER && !check_slice(job, role, buffers, failure)) ||
            (place == PLACE_INLINE && !role_is_stored(job, role) &&
             !place_plain(job, role, buffers, failure)))
            return false;
    }
    bool several_plain = job->plain_roles & (job->plain_roles - 1);
    return !several_plain || job_check_overlap(job, failure);
}
