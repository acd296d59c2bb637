#include "client/lib/buffer/pool.h"

#include <utlist.h>

enum { SMALLEST_BUFFER = 128 << 10, MOST_IDLE_BUFFERS = 16 };

static void destroy_first_idle(struct buffers *buffers) {
    gpujob_buffer *buffer = buffers->idle;
    buffers->idle = buffer->next_idle;
    buffer_destroy(buffer);
}

gpujob_buffer *pool_take(struct buffers *buffers, struct wait *wait, uint64_t bytes,
                         struct failure *failure) {
    for (gpujob_buffer **link = &buffers->idle; *link; link = &(*link)->next_idle) {
        gpujob_buffer *buffer = *link;
        if (buffer->bytes >= bytes) {
            *link = buffer->next_idle;
            return buffer;
        }
    }
    if (buffers->idle) /* the new one takes the place of one that is too small */
        destroy_first_idle(buffers);
    uint64_t size = SMALLEST_BUFFER;
    while (size < bytes)
        size *= 2;
    return buffer_create(buffers, wait, BUFFER_HOST, size, true, failure);
}

void pool_return(gpujob_buffer *buffer) {
    struct buffers *buffers = buffer->owner;
    const gpujob_buffer *idle;
    int count;
    LL_COUNT2(buffers->idle, idle, count, next_idle);
    if (count < MOST_IDLE_BUFFERS && buffer->sort == BUFFER_HOST)
        LL_PREPEND2(buffers->idle, buffer, next_idle);
    else
        buffer_destroy(buffer);
}

void pool_clear(struct buffers *buffers) {
    while (buffers->idle)
        destroy_first_idle(buffers);
}
