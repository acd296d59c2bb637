/* The job socket's messages, as docs/protocol.md describes them. A message is a run of msgpack
 * values: the token and then entries from a client, replies from the daemon. Decoding allocates
 * nothing, and what it returns points into the message. */
#pragma once

#include <msgpack.h>

#include "proto/job.h"
#include "proto/reader.h"

enum { PROTOCOL_VERSION = 1, TOKEN_SIZE = 16 };

#define CONTROL_SOCKET_NAME "control"
#define JOB_SOCKET_NAME "jobs"

/* An entry is a job, or one of these notes, which get no reply and take no credit. */
enum note {
    NOTE_NONE,
    NOTE_FREE = 64, /* of a buffer, once the jobs before it are done */
    NOTE_CANCEL,    /* of a job that still waits */
    NOTE_KNOWN,     /* of a failed job: later jobs may read its output */
};

struct bytes {
    const void *data;
    size_t size;
};

struct entry {
    enum note note;
    uint64_t subject; /* a note's buffer or job */

    /* For decode_alike: where a job lies in its message, and its id, offsets and inline data. */
    const uint8_t *begin, *end;
    unsigned varying_count;
    struct varying_field {
        const uint8_t *begin, *end;
        struct operand *operand; /* NULL for the id */
    } varying[1 + ROLE_END];
};

/* A job's reply. Written inline operands come back in `output` and `extra` (fetch, or scales). */
struct reply {
    uint64_t id;
    struct bytes output, extra;
    struct tallies tallies;
};

/* The encoders return false only when memory runs out, and then leave `message` as it was. */
bool encode_token(msgpack_sbuffer *message, const uint8_t token[TOKEN_SIZE]);
bool encode_job(msgpack_sbuffer *message, const struct job *job);
bool encode_note(msgpack_sbuffer *message, enum note note, uint64_t subject);
bool encode_reply(msgpack_sbuffer *message, const struct reply *reply);
bool encode_failed_reply(msgpack_sbuffer *message, uint64_t id, const struct failure *failure);

enum decoded {
    DECODED,
    DECODED_BAD_JOB, /* job->id is set, `failure` is its reply, and the next entry can be read */
    DECODED_GARBAGE, /* `failure` says why; the rest of the message cannot be trusted */
};

bool decode_token(struct reader *reader, uint8_t token[TOKEN_SIZE]);

/* Sets `entry`, and `job` where entry->note is NOTE_NONE. The job still needs job_validate. */
enum decoded decode_entry(struct reader *reader, struct entry *entry, struct job *job,
                          struct failure *failure);

/* Reads the next entry if it differs from the job that was decoded into `entry` and `job` in no
 * more than its id, offsets and inline data, and sets those. If not, the reader stays where it was
 * and `job` is of no use. */
bool decode_alike(struct reader *reader, const struct entry *entry, struct job *job);

/* Sets failure->status always, and the rest of `failure` where it is not STATUS_OK. */
bool decode_reply(struct reader *reader, struct reply *reply, struct failure *failure);

/* Over a set of roles, with a bit for each. */
#define FOR_EACH_ROLE(role, roles)                                                                 \
    for (unsigned left_ = (roles), role; left_ && ((role) = __builtin_ctz(left_), true);           \
         left_ &= left_ - 1)
