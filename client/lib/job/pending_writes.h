/* The plain memory that jobs in flight will write. Most writes are a result of a few bytes, and
 * most questions about them get a no, so those are kept in a list and a bitmap that can say no at
 * once. They join the tree of the others only when a question needs the exact answer. */
#pragma once

#include "proto/ranges.h"

enum { PENDING_LINES = 1024 };

/* All zeros is empty. */
struct pending_writes {
    struct range_node *tree;
    struct range_node *loose;      /* linked by their children, and with a reach of 0 */
    uint64_t lowest, highest;      /* bounds on the loose ones' addresses */
    uint64_t lines[PENDING_LINES]; /* a bit for each loose byte, by a hash of its 64-byte line */
};

void pending_writes_add(struct pending_writes *writes, struct range_node *node);

/* For a node that was added, even if they have been cleared since. */
void pending_writes_remove(struct pending_writes *writes, struct range_node *node);

bool pending_writes_overlap(struct pending_writes *writes, const void *data, uint64_t bytes);

void pending_writes_clear(struct pending_writes *writes);
