#include "client/lib/order.h"

#include <inttypes.h>

#include "client/lib/buffer.h"
#include "proto/validate.h"

gpujob_array array_part(gpujob_array array, uint64_t first, uint64_t count) {
    if (array.place < GPUJOB_PLAIN)
        return array;
    if (array.place == GPUJOB_SLICE)
        array.offset += first;
    else if (first)
        array.data = (char *)array.data + first * type_size((int)array.type);
    array.count = count;
    return array;
}

gpujob_array array_as_words(gpujob_array array, unsigned width) {
    unsigned words = type_size((int)array.type) / width;
    array.type = (gpujob_type)type_unsigned_of_size(width);
    array.count *= words;
    array.offset *= words;
    return array;
}

struct wide_range array_range(const gpujob_array *array) {
    wide_address begin = (uintptr_t)array->data;
    if (array->place == GPUJOB_SLICE)
        begin = array->buffer->extent.range.begin + array->offset * type_size((int)array->type);
    return (struct wide_range){begin, begin + array_bytes(array)};
}

bool array_is_named(const gpujob_array *array) {
    return array->place == GPUJOB_SLICE && array->buffer->sort == BUFFER_NAMED;
}

uint64_t order_plain_bytes(const struct order *order) {
    uint64_t bytes = 0;
    for (int role = 0; role < ROLE_END; role++)
        if (order->arrays[role].place == GPUJOB_PLAIN)
            bytes += array_bytes(&order->arrays[role]);
    return bytes;
}

/* A value too large for a byte must not pass as its low bits. */
static uint8_t narrowed(unsigned value) { return (uint8_t)MIN(value, UINT8_MAX); }

/* In place, since copying a struct that was just written field by field stalls the processor. */
static void draft_operand(struct draft *draft, int role, const gpujob_array *array) {
    struct operand *operand = &draft->job.operands[role];
    *operand = (struct operand){0};
    if (array->place == GPUJOB_ABSENT)
        return;
    operand->type = narrowed(array->type);
    operand->count = array->count;
    if (array->place == GPUJOB_SLICE) {
        operand->place = PLACE_BUFFER;
        operand->offset = array->offset;
        draft->slice_roles |= 1U << role;
    } else if (array->place == GPUJOB_PLAIN) {
        operand->place = PLACE_INLINE;
        operand->data = array->data;
        draft->plain_roles |= 1U << role;
        draft->plain_bytes += array_bytes(array);
    } else {
        operand->place = array->place == GPUJOB_SCALAR ? PLACE_SCALAR : PLACE_END;
        operand->count = 1;
        operand->bits = array->bits;
    }
}

static void draft_operands(struct draft *draft, const struct order *order) {
    draft->plain_bytes = draft->plain_roles = draft->slice_roles = 0;
    for (int role = 0; role < ROLE_END; role++)
        draft_operand(draft, role, &order->arrays[role]);
}

void draft_make(struct draft *draft, const struct order *order) {
    draft->job.recipe = order->recipe;
    draft->aliases_buffer = false;
    draft_operands(draft, order);
}

static struct recipe recipe_of(const gpujob_job *job) {
    return (struct recipe){
        .kind = narrowed(job->kind),
        .op = narrowed(job->op),
        .round = narrowed(job->round),
        .overflow = narrowed(job->overflow),
        .flags = (uint32_t)MIN(job->flags, UINT32_MAX),
        .outer = job->outer,
        .length = job->length,
        .inner = job->inner,
        .base = job->base,
        .seed = job->seed,
        .stride = job->stride,
        .ddof = job->ddof,
        .tile_rows = job->tile_rows,
        .tile_columns = job->tile_columns,
    };
}

static bool check_slice(const struct order *order, int role, const gpujob *connection,
                        struct failure *failure) {
    const gpujob_array *array = &order->arrays[role];
    if (!array->buffer || array->buffer->connection != connection)
        return fail(failure, STATUS_INVALID, "the %s is not in a buffer of this connection",
                    role_name(&order->recipe, role));
    uint64_t capacity = array->buffer->bytes >> __builtin_ctz(type_size((int)array->type));
    if (array->offset + array->count > capacity)
        return fail(failure, STATUS_INVALID,
                    "the %s is out of range: it ends at element %" PRIu64
                    ", and its buffer holds %" PRIu64 " of %s",
                    role_name(&order->recipe, role), array->offset + array->count, capacity,
                    gpujob_type_name(array->type));
    return true;
}

static bool place_plain(struct order *order, struct draft *draft, int role,
                        const gpujob *connection, struct failure *failure) {
    gpujob_array *array = &order->arrays[role];
    if (array->count && !array->data)
        return fail(failure, STATUS_INVALID, "the %s is a null pointer",
                    role_name(&order->recipe, role));
    if (!connection->host_buffers || role_is_axes(&order->recipe, role))
        return true;
    struct wide_range range = array_range(array);
    const struct range_node *host = ranges_find(connection->host_buffers, range);
    if (!host)
        return true;
    uint64_t offset = (uint64_t)(range.begin - host->range.begin);
    unsigned size = type_size((int)array->type);
    if (range_covers(host->range, range) && offset % size == 0) {
        *array = gpujob_slice(host->owner, array->type, offset / size, array->count);
        draft_operands(draft, order);
    } else {
        draft->aliases_buffer = true;
    }
    return true;
}

bool order_check_overlap(const struct order *order, struct failure *failure) {
    struct wide_range ranges[ROLE_END];
    for (int role = 0; role < ROLE_END; role++)
        ranges[role] = array_range(&order->arrays[role]);
    for (int written = ROLE_OUTPUT; written < ROLE_END; written++) {
        if (range_is_empty(ranges[written]) || !role_is_written(&order->recipe, written))
            continue;
        struct byte_range in_its_space[ROLE_END] = {0};
        for (int role = 0; role < ROLE_END; role++)
            if (ranges[role].begin >> 64 == ranges[written].begin >> 64)
                in_its_space[role] =
                    (struct byte_range){(uint64_t)ranges[role].begin, (uint64_t)ranges[role].end};
        if (!job_validate_overlap(&order->recipe, in_its_space, failure))
            return false;
    }
    return true;
}

static bool check(struct order *order, struct draft *draft, const gpujob *connection,
                  struct failure *failure) {
    bool valid = job_validate(&draft->job, failure);
    order->recipe = draft->job.recipe;
    if (!valid)
        return false;
    for (unsigned roles = draft->slice_roles; roles;)
        if (!check_slice(order, take_role(&roles), connection, failure))
            return false;
    for (unsigned roles = draft->plain_roles; roles;)
        if (!place_plain(order, draft, take_role(&roles), connection, failure))
            return false;
    bool several_plain = draft->plain_roles & (draft->plain_roles - 1);
    return !several_plain || order_check_overlap(order, failure);
}

bool order_make(struct order *order, struct draft *draft, gpujob *connection, const gpujob_job *job,
                struct failure *failure) {
    order->arrays[ROLE_INPUT] = job->input;
    order->arrays[ROLE_OUTPUT] = job->output;
    order->arrays[ROLE_INDEX] = job->index;
    order->arrays[ROLE_AUX] = job->aux;
    order->arrays[ROLE_FETCH] = job->fetch;
    draft->job.recipe = recipe_of(job);
    draft->aliases_buffer = false;
    draft_operands(draft, order);
    order->expires =
        job->timeout_us ? clock_read() + MIN(job->timeout_us, 1ULL << 50) * MICROSECONDS : 0;
    if (check(order, draft, connection, failure))
        return true;
    for (int role = 0; role < ROLE_END; role++) {
        gpujob_array *array = &order->arrays[role];
        if (array->place > GPUJOB_SLICE || (array->place == GPUJOB_SLICE && !array->buffer))
            *array = (gpujob_array){0};
    }
    return false;
}
