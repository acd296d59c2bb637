/* The host buffers that plain memory is copied through. New ones are slow to make, so the pool
 * starts empty, grows with the jobs that it sees, and is kept. */
#pragma once

#include "client/lib/buffer/buffer.h"

/* A buffer of `bytes` or more, for the caller alone until pool_return. */
gpujob_buffer *pool_take(struct buffers *buffers, struct wait *wait, uint64_t bytes,
                         struct failure *failure);

/* For a buffer that no job may still be using. */
void pool_return(gpujob_buffer *buffer);

void pool_clear(struct buffers *buffers);
