#include "proto/ranges.h"

#include "proto/number.h"

enum { LEFT, RIGHT };

static uint32_t priority(const struct range_node *node) {
    return stochastic_bits(0, (uintptr_t)node);
}

/* Equal ranges are told apart by their nodes' addresses. */
static int side_for(const struct range_node *root, const struct range_node *node) {
    if (node->range.begin != root->range.begin)
        return node->range.begin > root->range.begin;
    return (uintptr_t)node > (uintptr_t)root;
}

static struct range_node *with_reach(struct range_node *node) {
    node->reach = node->range.end;
    for (int side = LEFT; side <= RIGHT; side++)
        if (node->children[side] && node->children[side]->reach > node->reach)
            node->reach = node->children[side]->reach;
    return node;
}

void ranges_add(struct range_node **set, struct range_node *node) {
    struct range_node *root = *set;
    if (!root) {
        node->children[LEFT] = node->children[RIGHT] = NULL;
        *set = with_reach(node);
        return;
    }
    int side = side_for(root, node);
    ranges_add(&root->children[side], node);
    if (root->children[side] == node && priority(node) > priority(root)) {
        root->children[side] = node->children[!side];
        node->children[!side] = with_reach(root);
        *set = with_reach(node);
    } else if (node->range.end > root->reach) {
        root->reach = node->range.end;
    }
}

static struct range_node *joined(struct range_node *left, struct range_node *right) {
    if (!left || !right)
        return left ? left : right;
    if (priority(left) > priority(right)) {
        left->children[RIGHT] = joined(left->children[RIGHT], right);
        return with_reach(left);
    }
    right->children[LEFT] = joined(left, right->children[LEFT]);
    return with_reach(right);
}

void ranges_remove(struct range_node **set, const struct range_node *node) {
    struct range_node *root = *set;
    if (!root)
        return;
    if (root == node) {
        *set = joined(root->children[LEFT], root->children[RIGHT]);
        return;
    }
    ranges_remove(&root->children[side_for(root, node)], node);
    if (root->reach == node->range.end)
        with_reach(root);
}

struct range_node *ranges_find(struct range_node *set, struct wide_range range) {
    if (range_is_empty(range))
        return NULL;
    while (set && set->reach > range.begin) {
        if (ranges_overlap(set->range, range))
            return set;
        struct range_node *left = set->children[LEFT];
        set = left && left->reach > range.begin ? left : set->children[RIGHT];
    }
    return NULL;
}

struct range_node *ranges_search(struct range_node *set, struct wide_range range,
                                 bool (*accept)(struct range_node *node, void *context),
                                 void *context) {
    for (; set && set->reach > range.begin; set = set->children[RIGHT]) {
        struct range_node *found = ranges_search(set->children[LEFT], range, accept, context);
        if (found || set->range.begin >= range.end)
            return found;
        if (ranges_overlap(set->range, range) && accept(set, context))
            return set;
    }
    return NULL;
}
