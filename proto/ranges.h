/* Sets of byte ranges that answer "does any overlap this one?" in logarithmic time, without
 * allocating: a treap whose nodes live in their owners. A set is its root, or NULL when empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An address space in the high half, and an address or an offset in the low. */
typedef unsigned __int128 wide_address;

struct wide_range {
    wide_address begin, end;
};

struct range_node {
    struct wide_range range; /* not empty, and fixed while the node is in a set */
    wide_address reach;      /* the highest end in this subtree */
    struct range_node *children[2];
    void *owner;
};

static inline struct wide_range range_in_space(uint64_t space, uint64_t begin, uint64_t end) {
    return (struct wide_range){(wide_address)space << 64 | begin, (wide_address)space << 64 | end};
}

/* For a set that is looked up by a number. */
static inline struct wide_range range_of_key(uint64_t key) {
    return (struct wide_range){key, (wide_address)key + 1};
}

static inline bool range_is_empty(struct wide_range range) { return range.begin == range.end; }

static inline bool ranges_overlap(struct wide_range a, struct wide_range b) {
    return a.begin < b.end && b.begin < a.end && !range_is_empty(a) && !range_is_empty(b);
}

static inline bool range_covers(struct wide_range outer, struct wide_range inner) {
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

void ranges_add(struct range_node **set, struct range_node *node);

/* Does nothing if the node is not in the set. */
void ranges_remove(struct range_node **set, const struct range_node *node);

/* Any node that overlaps the range, or NULL. */
struct range_node *ranges_find(struct range_node *set, struct wide_range range);

/* Offers the nodes that overlap the range, lowest first, and returns the first that is accepted. */
struct range_node *ranges_search(struct range_node *set, struct wide_range range,
                                 bool (*accept)(struct range_node *node, void *context),
                                 void *context);
