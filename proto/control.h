/* The control socket's messages, as docs/protocol.md describes them: a packet is one msgpack map,
 * with at most one descriptor. Fields that are zero are left out and unknown ones are ignored. */
#pragma once

#include "proto/wire.h"

enum { MAX_RANK = 32, NAME_SIZE = 256, CONTROL_PACKET_SIZE = 4096 };

/* Each request gets one response with its id, in any order. */
enum verb {
    VERB_NONE,     /* request                        -> response */
    VERB_HELLO,    /* version                        -> welcome */
    VERB_RECALL,   /* token of a lost connection     -> memfd of applied_job */
    VERB_ATTACH,   /* bytes, sealed memfd            -> buffer */
    VERB_ALLOCATE, /* bytes                          -> buffer */
    VERB_CREATE,   /* name, type, shape, mode, group -> buffer, bytes, named */
    VERB_OPEN,     /* name                           -> buffer, bytes, named */
    VERB_ACCEPT,   /* name */
    VERB_REMOVE,   /* name */
    VERB_EXPORT,   /* buffer                         -> bytes to map, descriptor */
    VERB_STATUS,   /*                                -> memfd of JSON */
    VERB_RING,     /*                                -> the bell's socket */
    VERB_END,
};

struct buffer_shape {
    uint64_t rank;
    uint64_t sizes[MAX_RANK];
};

struct named_description {
    char name[NAME_SIZE];
    uint64_t type;
    struct buffer_shape shape;
    uint64_t mode; /* permission bits, as a file's; 0 stands for 0600 */
    uint64_t owner;
    uint64_t group; /* in a request, only where has_group is set; else the creator's own */
    uint64_t has_group;
    uint64_t identity; /* random: tells a buffer from a later one of the same name */
    uint64_t rounded;  /* a float buffer that rounds after each job, and keeps no exact totals */
};

struct welcome {
    uint64_t credit_jobs, credit_bytes; /* the most that may be unanswered at once */
    uint64_t message_limit;
    char backend[16];
    char device[128];
    uint8_t device_uuid[16];
};

/* A default atomic job that took effect on a named buffer. Little-endian. */
struct applied_job {
    uint64_t id, left_out;
};

/* A request, or a response, which has no verb. A response with id 0 is the daemon's last word: its
 * failure says why it closes the connection. */
struct control {
    uint64_t id;
    uint64_t verb;
    uint64_t version;
    uint8_t token[TOKEN_SIZE];
    uint64_t buffer; /* the connection's number for it, never 0 */
    uint64_t bytes;
    struct named_description named;
    struct welcome welcome;
    struct failure failure;
};

/* `descriptor` is -1 for none. Never blocks or raises SIGPIPE. Returns 0 or -errno. */
int control_send(int socket, const struct control *message, int descriptor);

/* Never blocks. Returns 0, -EAGAIN, -ECONNRESET at the end, -EBADMSG, or another -errno. On
 * success the caller owns *descriptor, which is -1 for none. */
int control_receive(int socket, struct control *message, int *descriptor);

/* A response that is too long for a packet travels as a memfd. Returns one, or -1. */
int control_pack_memfd(const void *data, size_t size, struct failure *failure);

/* control_receive's decoding. Text fields come out NUL-terminated. */
bool control_decode(const void *packet, size_t size, struct control *message);
