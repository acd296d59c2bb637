#include "daemon/named/remainders.h"

#include <sys/param.h>

#include "daemon/base/device.h"
#include "daemon/named/named_record.h"

/* Records start at about a byte for each element. */
enum { FEWEST_RECORD_BITS = 4, MOST_RECORD_BITS = 31, ELEMENTS_FOR_A_RECORD = 256 };

bool remainders_are_kept(const struct buffer_record *record, const struct task *task) {
    return totals_of(record)->exact && task->recipe.op == OP_ADD && atomic_is_default(task) &&
           task->output.type == record->type && task->recipe.round == ROUND_NEAREST &&
           task->recipe.overflow == OVERFLOW_ERROR;
}

struct remainders remainders_for(const struct named_buffer *buffer, const struct task *task,
                                 uint64_t byte_offset) {
    const struct buffer_record *record = buffer->record;
    if (!totals_of(record)->exact || !task->output.count)
        return (struct remainders){0};
    bool taken = buffer->remainders.serial;
    return (struct remainders){
        .words = buffer->remainders.memory.address,
        .elements = buffer->contents.bytes / type_size((int)record->type),
        .target_start = byte_offset / type_size(task->output.type),
        .records = taken ? 1U << totals_record_bits(totals_of(record)) : 0,
        .type = (uint8_t)record->type,
        .kept = remainders_are_kept(record, task),
    };
}

bool remainders_create(const struct buffer_record *record, unsigned record_bits,
                       struct mapping *remainders, struct failure *failure) {
    if (record_bits > MOST_RECORD_BITS)
        return fail(failure, STATUS_LIMIT, "too many of them span more bits than two f64 hold");
    uint64_t bytes = record_remainders_bytes(record, record_bits);
    return mapping_create(bytes, record_charge(record, 0, bytes), remainders, failure);
}

static bool blame_totals(const struct buffer_record *record, struct failure *failure) {
    if (failure->status == STATUS_DEVICE_ERROR && device->lost())
        return false;
    fail(failure, STATUS_LIMIT,
         "no room for exact totals, which a buffer created with --rounded does without: %s (%.40s)",
         failure->message, record->name);
    failure->stage = STAGE_ALLOCATE;
    return false;
}

/* An element takes a new record before it lets go of its old one, and finds one quickly only while
 * many are free. */
static unsigned record_bits_wanted(const struct named_buffer *buffer, uint64_t lacking) {
    uint64_t records =
        buffer->contents.bytes / type_size((int)buffer->record->type) / ELEMENTS_FOR_A_RECORD;
    if (buffer->remainders.serial)
        records = (1ULL << totals_record_bits(totals_of(buffer->record))) + 2 * lacking;
    unsigned bits = FEWEST_RECORD_BITS;
    while (1ULL << bits < records)
        bits++;
    return bits;
}

bool remainders_grow(struct named_buffer *buffer, uint64_t lacking, struct stream *stream,
                     struct failure *failure) {
    unsigned record_bits = record_bits_wanted(buffer, lacking);
    struct mapping old = buffer->remainders, fresh = {0};
    if (!remainders_create(buffer->record, record_bits, &fresh, failure))
        return blame_totals(buffer->record, failure);
    if (old.serial && !device_copy(stream, device_bytes(fresh.memory.address, old.bytes),
                                   device_bytes(old.memory.address, old.bytes), NULL, failure)) {
        failure->effect = EFFECT_DID_NOT_RUN;
        mapping_destroy(&fresh);
        return false;
    }
    totals_name_remainders(totals_of(buffer->record), fresh.serial, record_bits);
    buffer->remainders = fresh;
    mapping_destroy(&old);
    return true;
}

bool remainders_import(struct named_buffer *buffer, struct failure *failure) {
    const struct totals_record *totals = totals_of(buffer->record);
    struct stored_memory stored = {
        totals_serial(totals), record_remainders_bytes(buffer->record, totals_record_bits(totals))};
    return !stored.serial || mapping_import(&stored, record_charge(buffer->record, 0, stored.bytes),
                                            &buffer->remainders, failure);
}

static bool clear_words(const struct named_buffer *buffer, uint64_t first, uint64_t count,
                        uint64_t stride, struct stream *stream, struct failure *failure) {
    struct task fill = {
        .recipe = {.kind = KIND_FILL, .round = ROUND_ZERO, .stride = stride},
        .input = {.count = 1, .type = TYPE_U64, .memory = MEMORY_SCALAR},
        .output = {.address = (uint64_t *)buffer->remainders.memory.address + first,
                   .count = (count - 1) * stride + 1,
                   .type = TYPE_U64,
                   .memory = MEMORY_DEVICE},
    };
    return task_run(device, stream, &fill, NULL, &(struct tallies){0}, failure);
}

/* Where the two types differ in size, what is overlapped repeats after a few writes or elements,
 * and each of those starts a strided run of its own. */
bool remainders_forget_span(const struct named_buffer *buffer, const struct span *span,
                            uint64_t stride, struct stream *stream, struct failure *failure) {
    uint64_t own = type_size((int)buffer->record->type), size = type_size(span->type);
    uint64_t start = (uint64_t)((char *)span->address - (char *)buffer->contents.memory.address);
    stride = MIN(stride, span->count);
    if (!buffer->remainders.serial || !span->count)
        return true;
    if (stride == 1)
        return clear_words(buffer, start / own,
                           divide_up(start + span_bytes(span), own) - start / own, 1, stream,
                           failure);
    uint64_t writes = divide_up(span->count, stride), period = divide_up(own, size);
    for (uint64_t write = 0; write < MIN(period, writes); write++)
        for (uint64_t byte = 0; byte < size; byte += own)
            if (!clear_words(buffer, (start + write * stride * size + byte) / own,
                             divide_up(writes - write, period), stride * size * period / own,
                             stream, failure))
                return false;
    return true;
}
