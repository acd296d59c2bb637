/* Follows what a peer sends in ZeroMQ's wire format, ZMTP 3, just ahead of ZeroMQ itself, to know
 * how much that will hold for a message which is not yet whole. It reads only the frames' headers.
 */
#pragma once

#include "proto/status.h"

/* The first bytes of a message, enough for its token. */
struct message_head {
    uint8_t bytes[32], size;
    bool is_complete;
};

/* All zeros is the start of a connection. */
struct frames {
    uint64_t arriving; /* what the frames of the unfinished message take, as declared */
    struct message_head head;

    uint64_t begun; /* the greeting and the frames so far */
    uint64_t body_left, last_bytes;
    uint8_t header[11], header_size;
    bool more_follow;
};

/* Fails for a peer whose frames cannot be followed. May change the bytes of the handshake. */
bool frames_follow(struct frames *frames, uint8_t *bytes, size_t size, struct failure *failure);
