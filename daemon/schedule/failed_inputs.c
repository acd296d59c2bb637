#include "daemon/schedule/failed_inputs.h"

/* The first few of a client are covered by the limit on connections. */
enum { BYTES_OF_FAILED_WRITE = 320, FEW_FAILED_WRITES = 128 };

/* After any change to the set. With no memory to spare, it overflows. */
static void count_memory(struct client *client) {
    struct failed_writes *set = &client->failed_writes;
    uint64_t bytes = set->count > FEW_FAILED_WRITES ? set->count * BYTES_OF_FAILED_WRITE : 0;
    if (bytes > client->failed_write_bytes &&
        !inline_memory_check(client->user, bytes, &(struct failure){0})) {
        failed_writes_clear(set);
        set->overflowed = true;
        bytes = 0;
    }
    inline_memory_add(client->user, (int64_t)(bytes - client->failed_write_bytes));
    client->failed_write_bytes = bytes;
}

static struct wide_range range_in(const struct open_buffer *buffer, struct byte_range range) {
    return range_in_space(buffer->hazards->serial, range.begin, range.end);
}

static void list_ranges(const struct admitted_job *job, struct wide_range ranges[ROLE_END]) {
    memset(ranges, 0, ROLE_END * sizeof *ranges);
    FOR_EACH_ROLE (role, job->buffer_roles) {
        ranges[role] = range_in(job->buffers[role], operand_range(job, role));
    }
}

bool failed_inputs_check(const struct admitted_job *job, struct failure *failure) {
    struct failed_writes *set = &job->client->failed_writes;
    if (!failed_writes_any(set))
        return true;
    struct wide_range ranges[ROLE_END];
    list_ranges(job, ranges);
    failed_writes_expire(set, job->sequence);
    bool readable = failed_writes_check(set, &job->task.recipe, ranges, job->sequence, failure);
    count_memory(job->client);
    return readable;
}

void failed_inputs_add(const struct admitted_job *job, enum status status) {
    struct wide_range ranges[ROLE_END];
    list_ranges(job, ranges);
    failed_writes_add_job(&job->client->failed_writes, &job->task.recipe, ranges, job->sequence,
                          job->id, status);
    count_memory(job->client);
}

/* Its slices are cut to what the buffers hold. */
void failed_inputs_add_refused(struct client *client, const struct job *job, enum status status) {
    struct wide_range ranges[ROLE_END] = {0};
    for (unsigned role = 0; role < ROLE_END; role++) {
        const struct operand *slice = &job->operands[role];
        struct open_buffer *buffer = client_buffer(client, slice->buffer);
        if (slice->place != PLACE_BUFFER || !buffer)
            continue;
        uint64_t size = type_size(slice->type), room = buffer->bytes / size;
        uint64_t first = MIN(slice->offset, room), count = MIN(slice->count, room - first);
        uint64_t begin = (uintptr_t)buffer->address + first * size;
        ranges[role] = range_in(buffer, (struct byte_range){begin, begin + count * size});
    }
    failed_writes_add_job(&client->failed_writes, &job->recipe, ranges, client->received, job->id,
                          status);
    count_memory(client);
}

void failed_inputs_know(struct client *client, uint64_t id, uint64_t sequence) {
    failed_writes_know(&client->failed_writes, id, sequence);
    failed_writes_expire(&client->failed_writes,
                         client->queue ? client->queue->sequence : client->received);
    count_memory(client);
}

void failed_inputs_forget(struct client *client, const struct open_buffer *buffer) {
    if (!failed_writes_any(&client->failed_writes) || !buffer || buffer->references > 1 ||
        buffer->named.buffer)
        return;
    struct wide_range whole = range_in(buffer, (struct byte_range){0, UINT64_MAX});
    failed_writes_overwrite(
        &client->failed_writes,
        &(struct memory_use){.bytes.range = whole, .sequence = client->received});
    count_memory(client);
}
