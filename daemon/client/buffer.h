/* A connection's buffer: host memory, device memory, or a handle to a named buffer. It is made and
 * released by blocking tasks, and in between belongs to the loop. The connection and each job that
 * uses it hold a reference, so a free takes effect once the jobs before it are done. */
#pragma once

#include "daemon/base/blocking_task.h"
#include "daemon/base/user.h"
#include "daemon/named/named.h"

/* What jobs on one piece of memory are ordered by. All handles to a named buffer share one. */
struct hazards {
    struct reservation *reservations; /* of the launches in flight */
    struct line_place *line;          /* of the clients that wait their turn on a named buffer */
    uint64_t serial;                  /* never used again */
    uint64_t handles;
    uint64_t writers; /* the reservations that have writes */
};

struct open_buffer {
    struct blocking_task release; /* first, so that the task is the buffer */
    char *address;
    uint64_t bytes;
    enum memory memory;
    uint64_t references;
    struct hazards *hazards;
    struct named_handle named; /* its buffer is NULL for private memory */
    struct charge charge;
};

/* These block, and return NULL on failure. */
struct open_buffer *buffer_attach(struct user *user, int memfd, uint64_t bytes,
                                  struct failure *failure);
struct open_buffer *buffer_allocate(struct user *user, uint64_t bytes, struct failure *failure);
struct open_buffer *buffer_open_named(struct user *user, const struct peer *peer, bool create,
                                      struct named_description *description,
                                      struct failure *failure);

/* Blocking. For a buffer that the loop never adopted. */
void buffer_destroy(struct open_buffer *buffer);

/* Brings a new buffer to the loop, with one reference. */
void buffer_adopt(struct open_buffer *buffer);

void buffer_release(struct open_buffer *buffer);

static inline void buffer_unref(struct open_buffer *buffer) {
    if (--buffer->references == 0)
        buffer_release(buffer);
}
