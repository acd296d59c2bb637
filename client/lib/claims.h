/* The plain memory that jobs in flight will write. Most claims are a result of a few bytes, and
 * most questions about them get a no, so those are kept in a list and a bitmap that can say no at
 * once. They join the tree of the others only when a question needs the exact answer. */
#pragma once

#include "proto/ranges.h"

enum { CLAIM_LINES = 1024 };

/* All zeros is empty. */
struct claims {
    struct range_node *tree;
    struct range_node *loose;    /* linked by their children, and with a reach of 0 */
    uint64_t lowest, highest;    /* bounds on the loose ones' addresses */
    uint64_t lines[CLAIM_LINES]; /* a bit for each loose byte, by a hash of its 64-byte line */
};

void claims_add(struct claims *claims, struct range_node *node);

/* For a node that was added, even if the claims have been cleared since. */
void claims_remove(struct claims *claims, struct range_node *node);

bool claims_overlap(struct claims *claims, const void *data, uint64_t bytes);

void claims_clear(struct claims *claims);
