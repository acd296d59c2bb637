/* Buffers, as this process holds them. The daemon's number for one is good for one epoch of the
 * link; after that the buffer is attached or opened again when a job next names it. */
#pragma once

#include "client/lib/buffer/copiers.h"
#include "client/lib/connection/request.h"
#include "proto/ranges.h"

/* A connection's. */
struct buffers {
    struct link *link;
    gpujob_buffer *all;
    gpujob_buffer *idle;           /* pool.c */
    struct range_node *by_address; /* the caller's host buffers */
    uint64_t last_space, freed_at;
    struct copiers copiers;
};

enum buffer_sort {
    BUFFER_HOST,
    BUFFER_DEVICE,
    BUFFER_NAMED,
    BUFFER_INHERITED, /* a private buffer of the process that forked this one */
};

struct gpujob_buffer {
    struct buffers *owner;
    enum buffer_sort sort;
    bool for_chunks; /* the library's own */
    uint32_t number;
    uint64_t epoch;
    uint64_t bytes;
    struct range_node extent; /* a host buffer is in space 0, and any other in its own */
    void *data;               /* a host buffer's mapping */
    int memfd;                /* kept, to attach it to the next daemon */
    void *snapshot;           /* a host buffer's contents at the last fork */
    gpujob_named *named;
    gpujob_buffer *prev, *next, *next_idle;
};

gpujob_buffer *buffer_create(struct buffers *buffers, struct wait *wait, enum buffer_sort sort,
                             uint64_t bytes, bool for_chunks, struct failure *failure);

/* By a request to create or open one. */
gpujob_buffer *buffer_obtain_named(struct buffers *buffers, struct wait *wait,
                                   struct link_request *request, struct failure *failure);

/* Makes the buffer's number good for the present link. */
bool buffer_restore(gpujob_buffer *buffer, struct wait *wait, struct failure *failure);

void buffer_destroy(gpujob_buffer *buffer);

/* The length of a host buffer's mapping, which cannot be empty. */
static inline size_t buffer_mapped_bytes(const gpujob_buffer *buffer) {
    return buffer->bytes + !buffer->bytes;
}
