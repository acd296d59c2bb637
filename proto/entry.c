/* A client's entries on the wire: a job is [kind, id, op, operands, options], where the options
 * may be left out, and a note is [note, subject]. */
#include <inttypes.h>

#include "proto/number.h"
#include "proto/wire.h"
#include "proto/writer.h"

/* X(key, field of struct job) */
#define OPTIONS(X)                                                                                 \
    X(0, recipe.flags)                                                                             \
    X(1, recipe.round)                                                                             \
    X(2, recipe.overflow)                                                                          \
    X(3, timeout_us)                                                                               \
    X(4, recipe.outer)                                                                             \
    X(5, recipe.length)                                                                            \
    X(6, recipe.inner)                                                                             \
    X(7, recipe.base)                                                                              \
    X(8, recipe.seed)                                                                              \
    X(9, recipe.stride)                                                                            \
    X(10, recipe.ddof)                                                                             \
    X(11, recipe.tile_rows)                                                                        \
    X(12, recipe.tile_columns)                                                                     \
    X(13, recipe.format)

bool encode_token(msgpack_sbuffer *message, const uint8_t token[TOKEN_SIZE]) {
    struct writer writer = writer_onto(message);
    write_bytes(&writer, token, TOKEN_SIZE);
    return writer_finish(&writer);
}

bool decode_token(struct reader *reader, uint8_t token[TOKEN_SIZE]) {
    read_exactly(reader, token, TOKEN_SIZE);
    return !reader->failed;
}

bool encode_note(msgpack_sbuffer *message, enum note note, uint64_t subject) {
    struct writer writer = writer_onto(message);
    write_array(&writer, 2);
    write_uint(&writer, note);
    write_uint(&writer, subject);
    return writer_finish(&writer);
}

static void write_operand(struct writer *writer, const struct operand *operand, bool is_read) {
    if (operand->place == PLACE_NONE) {
        write_nil(writer);
        return;
    }
    bool has_data = operand->place == PLACE_INLINE && is_read && operand->data;
    write_array(writer, operand->place == PLACE_BUFFER ? 5 : 3 + has_data);
    write_uint(writer, operand->place);
    write_uint(writer, operand->type);
    write_uint(writer, operand->place == PLACE_SCALAR ? operand->bits : operand->count);
    if (operand->place == PLACE_BUFFER) {
        write_uint(writer, operand->buffer);
        write_uint(writer, operand->offset);
    } else if (has_data) {
        write_bytes(writer, operand->data, operand->count * type_size(operand->type));
    }
}

/* Undoes what job_validate spelt out, so that a plain job carries no options. */
static struct recipe without_defaults(const struct job *job) {
    struct recipe recipe = job->recipe;
    if (recipe.round == round_resolved(ROUND_DEFAULT, job->operands[ROLE_OUTPUT].type))
        recipe.round = ROUND_DEFAULT;
    if (recipe.outer == 1 && recipe.inner == 1 && recipe.length == job->operands[ROLE_INPUT].count)
        recipe.outer = recipe.length = recipe.inner = 0;
    if (recipe.stride == 1)
        recipe.stride = 0;
    return recipe;
}

__attribute__((flatten)) bool encode_job(msgpack_sbuffer *message, const struct job *job) {
    struct writer writer = writer_onto(message);
    struct {
        uint64_t timeout_us;
        struct recipe recipe;
    } sent = {job->timeout_us, without_defaults(job)};
    size_t options = 0;
#define COUNT_OPTION(key, field) options += sent.field != 0;
    OPTIONS(COUNT_OPTION)
    int roles = ROLE_END;
    while (roles && job->operands[roles - 1].place == PLACE_NONE)
        roles--;

    write_array(&writer, options ? 5 : 4);
    write_uint(&writer, job->recipe.kind);
    write_uint(&writer, job->id);
    write_uint(&writer, job->recipe.op);
    write_array(&writer, (size_t)roles);
    for (int role = 0; role < roles; role++)
        write_operand(&writer, &job->operands[role], role_is_read(&job->recipe, role));
    if (options) {
        write_map(&writer, options);
#define WRITE_OPTION(key, field)                                                                   \
    if (sent.field) {                                                                              \
        write_uint(&writer, key);                                                                  \
        write_uint(&writer, sent.field);                                                           \
    }
        OPTIONS(WRITE_OPTION)
    }
    return writer_finish(&writer);
}

/* A number too large for its field must not pass as its low bits. */
#define READ_INTO(reader, field)                                                                   \
    do {                                                                                           \
        uint64_t wide = read_uint(reader);                                                         \
        (field) = (__typeof__(field))wide;                                                         \
        (reader)->failed |= (field) != wide;                                                       \
    } while (0)

static void note_varying(struct entry *entry, const void *begin, const struct reader *reader,
                         struct operand *operand) {
    entry->varying[entry->varying_count++] = (struct varying_field){begin, reader->next, operand};
}

static bool read_inline_data(struct reader *reader, struct entry *entry, struct operand *operand,
                             bool has_data, struct failure *failure) {
    unsigned element_size = type_size(operand->type);
    if (operand->count > INLINE_LIMIT / element_size)
        return fail(failure, STATUS_LIMIT,
                    "an inline operand holds at most %d bytes; put it in a host buffer",
                    INLINE_LIMIT);
    if (!has_data)
        return true;
    size_t size;
    operand->data = read_bytes(reader, &size);
    note_varying(entry, operand->data, reader, operand);
    bool type_is_known = operand->type != TYPE_NONE && operand->type < TYPE_END;
    if (!reader->failed && type_is_known && size != operand->count * element_size)
        return fail(failure, STATUS_INVALID,
                    "an inline operand of %" PRIu64 " elements of %u bytes came with %zu bytes",
                    operand->count, element_size, size);
    return true;
}

static bool read_operand(struct reader *reader, struct entry *entry, struct operand *operand,
                         struct failure *failure) {
    uint32_t fields = read_array(reader);
    READ_INTO(reader, operand->place);
    READ_INTO(reader, operand->type);
    operand->count = read_uint(reader);
    if (operand->place == PLACE_BUFFER && fields == 5) {
        READ_INTO(reader, operand->buffer);
        const uint8_t *offset = reader->next;
        operand->offset = read_uint(reader);
        note_varying(entry, offset, reader, operand);
    } else if (operand->place == PLACE_SCALAR && fields == 3) {
        operand->bits = operand->count;
        operand->count = 1;
    } else if (operand->place == PLACE_INLINE && (fields == 3 || fields == 4)) {
        return read_inline_data(reader, entry, operand, fields == 4, failure);
    } else {
        return fail(failure, STATUS_INVALID,
                    "an operand is not nil, [1, type, bits], [2, type, count, data] or "
                    "[3, type, count, buffer, offset]");
    }
    return true;
}

static bool read_options(struct reader *reader, struct job *job, struct failure *failure) {
    for (uint32_t left = read_map(reader); left && !reader->failed; left--) {
        uint64_t option = read_uint(reader);
        switch (option) {
#define READ_OPTION(key, field)                                                                    \
    case key:                                                                                      \
        READ_INTO(reader, job->field);                                                             \
        break;
            OPTIONS(READ_OPTION)
        default:
            return fail(failure, STATUS_INVALID, "unknown job option %" PRIu64, option);
        }
    }
    return true;
}

/* Reads what follows the id. */
static bool read_job(struct reader *reader, uint32_t fields, struct entry *entry, struct job *job,
                     struct failure *failure) {
    if (fields != 4 && fields != 5)
        return fail(failure, STATUS_INVALID, "a job is not [kind, id, op, operands, options]");
    READ_INTO(reader, job->recipe.op);
    uint32_t roles = read_array(reader);
    if (roles > ROLE_END)
        return fail(failure, STATUS_INVALID, "a job has at most %d operands", ROLE_END);
    for (uint32_t role = 0; role < roles; role++)
        if (!read_nil(reader) && !read_operand(reader, entry, &job->operands[role], failure))
            return false;
    if (fields == 5 && !read_options(reader, job, failure))
        return false;
    return !reader->failed ||
           fail(failure, STATUS_INVALID, "a field of the job has the wrong type or is too large");
}

enum decoded decode_entry(struct reader *reader, struct entry *entry, struct job *job,
                          struct failure *failure) {
    static const struct job empty; /* copying it is quicker than the memset that gcc emits */
    struct reader start = *reader;
    uint32_t fields = read_array(reader);
    uint64_t kind = read_uint(reader);
    const uint8_t *id_begin = reader->next;
    uint64_t id = read_uint(reader);
    bool is_note = kind >= NOTE_FREE && kind <= NOTE_KNOWN;
    entry->note = is_note ? (enum note)kind : NOTE_NONE;
    entry->subject = id;
    if (reader->failed || fields < 2 || (is_note && fields != 2)) {
        fail(failure, STATUS_PROTOCOL_ERROR, "a malformed message: an entry is no job or note");
        return DECODED_GARBAGE;
    }
    if (is_note)
        return DECODED;

    *job = empty;
    job->id = id;
    job->recipe.kind = kind < KIND_END ? (uint8_t)kind : KIND_NONE;
    entry->begin = start.next;
    entry->varying_count = 0;
    note_varying(entry, id_begin, reader, NULL);
    bool sound = read_job(reader, fields, entry, job, failure);
    entry->end = reader->next;
    if (sound)
        return DECODED;
    *reader = start;
    read_past(reader, 1);
    if (!reader->failed)
        return DECODED_BAD_JOB;
    fail(failure, STATUS_PROTOCOL_ERROR, "a malformed message: job %" PRIu64 " is cut short", id);
    return DECODED_GARBAGE;
}

/* Passes over the bytes of [begin, end), if those come next. */
static bool read_same(struct reader *reader, const uint8_t *begin, const uint8_t *end) {
    size_t size = (size_t)(end - begin), left = (size_t)(reader->end - reader->next);
    if (size > left)
        return false;
    reader->next += size;
    if (size >= sizeof(uint64_t) || left < sizeof(uint64_t))
        return memcmp(reader->next - size, begin, size) == 0;
    uint64_t ours, theirs; /* `begin` lies earlier in the message, so a word is there too */
    memcpy(&ours, reader->next - size, sizeof ours);
    memcpy(&theirs, begin, sizeof theirs);
    return (le64toh(ours ^ theirs) & ((1ULL << 8 * size) - 1)) == 0;
}

bool decode_alike(struct reader *reader, const struct entry *entry, struct job *job) {
    struct reader ahead = *reader;
    const uint8_t *same = entry->begin;
    for (unsigned i = 0; i < entry->varying_count; i++) {
        const struct varying_field *field = &entry->varying[i];
        if (!read_same(&ahead, same, field->begin))
            return false;
        if (!field->operand || field->operand->place == PLACE_BUFFER) {
            *(field->operand ? &field->operand->offset : &job->id) = read_uint(&ahead);
        } else if (field->end - field->begin <= ahead.end - ahead.next) {
            field->operand->data = ahead.next;
            ahead.next += field->end - field->begin;
        } else {
            return false;
        }
        same = field->end;
    }
    if (ahead.failed || !read_same(&ahead, same, entry->end))
        return false;
    reader->next = ahead.next;
    return true;
}
