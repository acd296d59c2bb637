#include "client/lib/buffer/snapshot.h"

#include <sys/mman.h>

#include "client/lib/buffer/pool.h"

enum { COMPARED_BYTES = 64 << 10 };

/* Shared memory has no copy on write that holds both ways, so the parent makes the child's copy. It
 * keeps it, and writes only what has changed, so that many children share one. */
static void update_snapshot(gpujob_buffer *buffer) {
    char *copy = buffer->snapshot ? buffer->snapshot
                                  : mmap(NULL, buffer_mapped_bytes(buffer), PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return;
    buffer->snapshot = copy;
    for (uint64_t at = 0; at < buffer->bytes; at += COMPARED_BYTES) {
        size_t bytes = MIN(COMPARED_BYTES, buffer->bytes - at);
        if (memcmp(copy + at, (char *)buffer->data + at, bytes) != 0)
            memcpy(copy + at, (char *)buffer->data + at, bytes);
    }
}

void buffers_before_fork(struct buffers *buffers) {
    for (gpujob_buffer *buffer = buffers->all; buffer; buffer = buffer->next)
        if (buffer->sort == BUFFER_HOST && buffer->data && !buffer->for_chunks)
            update_snapshot(buffer);
}

/* Where there was no memory for a copy, the child faults rather than see its parent's writes. */
static void unshare_memory(gpujob_buffer *buffer) {
    size_t bytes = buffer_mapped_bytes(buffer);
    if (!buffer->snapshot || mremap(buffer->snapshot, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                                    buffer->data) == MAP_FAILED)
        mprotect(buffer->data, bytes, PROT_NONE);
    buffer->snapshot = NULL;
}

void buffers_after_fork_in_child(struct buffers *buffers) {
    buffers->copiers = (struct copiers){0};
    pool_clear(buffers);
    buffers->by_address = NULL;
    for (gpujob_buffer *buffer = buffers->all; buffer; buffer = buffer->next) {
        if (buffer->sort == BUFFER_HOST && buffer->data)
            unshare_memory(buffer);
        close_descriptor(&buffer->memfd);
        if (buffer->sort != BUFFER_NAMED)
            buffer->sort = BUFFER_INHERITED;
    }
}
