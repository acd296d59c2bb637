/* A ring of messages in shared memory, with one writer and one reader: "The ring" in
 * docs/protocol.md. A connection has one each way, beside its job socket.
 *
 * The other side may write anything anywhere at any time. So each side keeps its position in its
 * own memory, reads a shared word once for each use, and copies an entry out before looking at it.
 *
 * An entry announces itself by its header, so a small message moves one cache line. The other
 * shared words each have a line of their own, and change rarely or are read rarely. */
#pragma once

#include <stdatomic.h>

#include "proto/wire.h"

enum {
    RING_BYTES = 128 << 10,
    RING_LINE = 64,
    RING_HEADER = 8,
    RING_LARGEST = RING_BYTES - RING_LINE - RING_HEADER, /* the line after an entry must be free */
};

/* Positions count bytes since the ring was made. Processors fetch lines in pairs, hence the 128. */
struct ring {
    _Alignas(128) _Atomic uint64_t taken; /* the reader's position */
    _Alignas(
        128) _Atomic uint64_t sleeps_at; /* and what that was when it last asked for the bell */
    _Alignas(128) union {
        _Atomic uint64_t words[RING_BYTES / sizeof(uint64_t)];
        uint8_t bytes[RING_BYTES];
    };
};

struct ring_pair {
    struct ring jobs, replies;
    /* The daemon's messages on the job socket, so that a client that spins need not ask there. */
    _Alignas(128) _Atomic uint64_t sent_by_socket;
};

/* Of a memfd that is sealed at that size; NULL, with errno set, on failure. */
struct ring_pair *ring_pair_map(int memfd);
void ring_pair_unmap(struct ring_pair *pair);

/* Each starts as its ring and zeros. */
struct ring_writer {
    struct ring *ring;
    uint64_t position;
    uint64_t taken;       /* as last seen */
    uint64_t woken_up_to; /* just past the last sleeps_at that the bell was rung for */
    size_t last_bytes;    /* of the last entry, until ring_prepare has seen to it */
};

struct ring_reader {
    struct ring *ring;
    uint64_t position;
};

/* False if there is no room, and the message must go by the socket. `sent_by_socket` counts the
 * messages that went that way before it. The message is not empty. */
bool ring_put(struct ring_writer *writer, struct bytes message, uint64_t sent_by_socket);

/* For a writer that has nothing to do but wait. After a large entry it takes the memory for
 * another like it out of the reader's cache, which makes that one several times quicker to put. */
void ring_prepare(struct ring_writer *writer);

/* Whether to ring the bell now; true once for each sleep of the reader. It may be asked at any time
 * after ring_put, and "no" is final only after a sequentially consistent fence. */
bool ring_must_wake(struct ring_writer *writer);

/* The size of the next message, or 0 if there is none or it must wait for more than the
 * `taken_by_socket` messages that came that way. A wild writer can make it exceed RING_LARGEST. */
size_t ring_peek(const struct ring_reader *reader, uint64_t taken_by_socket);

/* Likewise, but whatever it was to wait for. */
size_t ring_peek_any(const struct ring_reader *reader);

/* Copies out the next message, whose `size` is from ring_peek and at most RING_LARGEST. */
void ring_take(struct ring_reader *reader, void *message, size_t size);

/* The reader may sleep if it finds nothing after this. */
void ring_ask_for_bell(struct ring_reader *reader);

/* The bell is a pair of stream sockets. Unlike an eventfd, neither side can make the other block.
 */
void bell_ring(int bell);

/* Clears what has rung. False once the other end has closed. */
bool bell_silence(int bell);
