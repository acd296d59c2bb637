#include "daemon/schedule/failed_inputs.h"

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
    return failed_writes_check(set, &job->task.recipe, ranges, job->sequence, failure);
}

void failed_inputs_add(const struct admitted_job *job, enum status status) {
    struct wide_range ranges[ROLE_END];
    list_ranges(job, ranges);
    failed_writes_add_job(&job->client->failed_writes, &job->task.recipe, ranges, job->sequence,
                          job->id, status);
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
}

void failed_inputs_know(struct client *client, uint64_t id, uint64_t sequence) {
    failed_writes_know(&client->failed_writes, id, sequence);
    failed_writes_expire(&client->failed_writes,
                         client->queue ? client->queue->sequence : client->received);
}
