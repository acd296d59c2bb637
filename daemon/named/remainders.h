/* The device memory that makes a named float buffer's totals exact; kernels/element/remainder.h has
 * its layout. It is taken when a sum first needs it, and grows by a copy, to which the table then
 * turns in one store. These block, and need the buffer to have no other write in flight. */
#pragma once

#include "daemon/named/named.h"

/* Whether an atomic task is an add after which the buffer's totals are exact. Does not block. */
bool remainders_are_kept(const struct buffer_record *record, const struct task *task);

/* For a task on the buffer's elements from `byte_offset`. Does not block. */
struct remainders remainders_for(const struct named_buffer *buffer, const struct task *task,
                                 uint64_t byte_offset);

/* Gives a buffer zeroed remainders with 2^record_bits records, which the table does not name. */
bool remainders_create(const struct buffer_record *record, unsigned record_bits,
                       struct mapping *remainders, struct failure *failure);

/* After a task in which so many elements lacked room. Fails with STATUS_LIMIT. */
bool remainders_grow(struct named_buffer *buffer, uint64_t lacking, struct stream *stream,
                     struct failure *failure);

/* Maps what an earlier process left. Fails with STATUS_NOT_FOUND if that is lost. */
bool remainders_import(struct named_buffer *buffer, struct failure *failure);

/* Starts afresh the elements that overlap every `stride`-th element of a span in the buffer. Other
 * writes may be in flight. */
bool remainders_forget_span(const struct named_buffer *buffer, const struct span *span,
                            uint64_t stride, struct stream *stream, struct failure *failure);
