#include "client/lib/buffer/snapshot.h"

#include <sys/mman.h>

#include "client/lib/buffer/pool.h"

/* The most that one fork copies of a connection's host buffers. */
static const uint64_t SNAPSHOT_BYTES = 256 << 20;

/* Shared memory has no copy on write that holds both ways, so the parent makes the child's copy. */
static void take_snapshot(gpujob_buffer *buffer, uint64_t *allowance) {
    size_t bytes = buffer_mapped_bytes(buffer);
    if (buffer->sort != BUFFER_HOST || !buffer->data || buffer->for_chunks || bytes > *allowance)
        return;
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED)
        return;
    buffer->snapshot = memcpy(copy, buffer->data, bytes);
    *allowance -= bytes;
}

void buffers_before_fork(struct buffers *buffers) {
    uint64_t allowance = SNAPSHOT_BYTES;
    for (gpujob_buffer *buffer = buffers->all; buffer; buffer = buffer->next)
        take_snapshot(buffer, &allowance);
}

void buffers_after_fork_in_parent(struct buffers *buffers) {
    for (gpujob_buffer *buffer = buffers->all; buffer; buffer = buffer->next) {
        if (buffer->snapshot)
            munmap(buffer->snapshot, buffer_mapped_bytes(buffer));
        buffer->snapshot = NULL;
    }
}

/* A host buffer becomes plain memory at the same address: its snapshot, or failing that a mapping
 * that copies each page when the child first writes it. */
static void unshare_memory(gpujob_buffer *buffer) {
    size_t bytes = buffer_mapped_bytes(buffer);
    void *own = buffer->snapshot ? mremap(buffer->snapshot, bytes, bytes,
                                          MREMAP_MAYMOVE | MREMAP_FIXED, buffer->data)
                                 : mmap(buffer->data, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, buffer->memfd, 0);
    if (own == MAP_FAILED)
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
