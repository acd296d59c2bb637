/* The input is a client's message after its token. Whatever validation accepts must be safe to run,
 * and must come through encoding and decoding unchanged. */
#include <assert.h>
#include <string.h>

#include "proto/validate.h"
#include "proto/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_bounds(const struct operand *operand, const uint8_t *data, size_t size) {
    if (operand->place <= PLACE_SCALAR)
        return;
    uint64_t first = operand->place == PLACE_BUFFER ? operand->offset : 0;
    assert(operand->type != TYPE_NONE && operand->type < TYPE_END);
    assert(((__uint128_t)first + operand->count) * type_size(operand->type) <= 1ULL << 62);
    if (operand->place == PLACE_INLINE) {
        const uint8_t *start = operand->data;
        uint64_t bytes = operand->count * type_size(operand->type);
        assert(bytes <= INLINE_LIMIT);
        assert(!start || (start >= data && start + bytes <= data + size));
    }
}

static void check_same(const struct operand *first, const struct operand *second, bool is_read) {
    assert(first->place == second->place);
    if (first->place == PLACE_NONE)
        return;
    assert(first->type == second->type && first->count == second->count);
    if (first->place != PLACE_INLINE)
        assert(first->buffer == second->buffer && first->bits == second->bits);
    else if (is_read && first->data)
        assert(memcmp(first->data, second->data, first->count * type_size(first->type)) == 0);
}

/* In two parts, around the padding. */
static void check_same_recipe(const struct recipe *one, const struct recipe *other) {
    size_t flags = offsetof(struct recipe, flags);
    assert(memcmp(&one->kind, &other->kind, offsetof(struct recipe, format) + 1) == 0);
    assert(memcmp((const char *)one + flags, (const char *)other + flags, sizeof *one - flags) ==
           0);
}

static void check_round_trip(const struct job *job) {
    __attribute__((cleanup(msgpack_sbuffer_destroy))) msgpack_sbuffer message = {0};
    struct entry entry;
    struct job again;
    struct failure failure;
    bool encoded = encode_job(&message, job);
    struct reader reader = reader_over(message.data, message.size);
    bool valid = encoded && decode_entry(&reader, &entry, &again, &failure) == DECODED &&
                 job_validate(&again, &failure);
    assert(valid && reader_at_end(&reader));
    assert(again.id == job->id && again.timeout_us == job->timeout_us);
    check_same_recipe(&again.recipe, &job->recipe);
    for (int role = 0; role < ROLE_END; role++)
        check_same(&job->operands[role], &again.operands[role], role_is_read(&job->recipe, role));
}

/* Where the next entry passes for one like the last, decoding it in full must agree. */
static void check_alike(struct reader reader) {
    struct entry entry, full_entry;
    struct job job, full;
    struct failure failure;
    decode_entry(&reader, &entry, &job, &failure);
    struct reader again = reader;
    if (!decode_alike(&reader, &entry, &job)) {
        assert(reader.next == again.next && !reader.failed);
        return;
    }
    enum decoded decoded = decode_entry(&again, &full_entry, &full, &failure);
    assert(decoded == DECODED && full_entry.note == NOTE_NONE && again.next == reader.next);
    assert(job.id == full.id && job.timeout_us == full.timeout_us);
    check_same_recipe(&job.recipe, &full.recipe);
    for (int role = 0; role < ROLE_END; role++)
        check_same(&job.operands[role], &full.operands[role], true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct reader reader = reader_over(data, size);
    enum decoded decoded = DECODED;
    while (decoded != DECODED_GARBAGE && !reader_at_end(&reader)) {
        struct entry entry;
        struct job job;
        struct failure failure = {0};
        struct reader start = reader;
        decoded = decode_entry(&reader, &entry, &job, &failure);
        if (decoded == DECODED && entry.note != NOTE_NONE)
            continue;
        if (decoded != DECODED || !job_validate(&job, &failure)) {
            assert(failure.status && failure.message[0]);
            continue;
        }
        for (int role = 0; role < ROLE_END; role++)
            check_bounds(&job.operands[role], data, size);
        check_round_trip(&job);
        check_alike(start);
    }
    return 0;
}
