/* The descriptor that comes with a response from the daemon; -1 where none came. */
#pragma once

#include "proto/status.h"

/* For a response that should have come with one. */
bool check_descriptor(int descriptor, struct failure *failure);

/* Its bytes, and a NUL after them; the caller frees them. */
void *read_memfd(int memfd, size_t *size, struct failure *failure);
