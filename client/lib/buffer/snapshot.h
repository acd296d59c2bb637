/* Buffers across a fork. The child gets a private copy of each host buffer, at the same address,
 * and only named buffers stay buffers there. */
#pragma once

#include "client/lib/buffer/buffer.h"

void buffers_before_fork(struct buffers *buffers);
void buffers_after_fork_in_child(struct buffers *buffers);
