/* What a command acquires lives until the command ends, and is then released in reverse order, so
 * no error path has anything to undo. For the main thread only. */
#pragma once

#include "client/ctl/base/problem.h"

#include <jansson.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct scope;

/* Marks a point to come back to. */
struct scope *scope_open(void);
void scope_close(struct scope *scope);

/* What is acquired from here to the end of the block is released there. */
#define INNER_SCOPE                                                                                \
    __attribute__((cleanup(scope_leave), unused)) struct scope *inner_scope = scope_open()
static inline void scope_leave(struct scope **scope) { scope_close(*scope); }

void scope_defer(void (*release)(void *), void *resource);

/* Zeroed memory. Running out of it ends the program, after releasing everything. */
void *scope_allocate(size_t count, size_t size) __attribute__((returns_nonnull));
char *scope_print(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Each returns its argument, which may be NULL or -1. */
void *scope_memory(void *memory);
int scope_descriptor(int descriptor);
FILE *scope_stream(FILE *stream);
json_t *scope_json(json_t *value);
