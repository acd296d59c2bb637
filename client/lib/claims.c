#include "client/lib/claims.h"

#include <sys/param.h>
#include <utlist.h>

#define PREVIOUS children[0]
#define NEXT children[1]

enum { LINE = 64 };

/* The bitmap's word and bits for some bytes; no bits where they are not all in one line. */
struct mark {
    uint64_t *word, bits;
};

static struct mark mark_of(struct claims *claims, uint64_t begin, uint64_t end) {
    uint64_t line = begin / LINE;
    uint64_t bits = (end - 1) / LINE == line ? ~0ULL >> (LINE - (end - begin)) << begin % LINE : 0;
    return (struct mark){&claims->lines[(line + line / CLAIM_LINES) % CLAIM_LINES], bits};
}

static void unmark(struct claims *claims, struct range_node *node) {
    struct mark mark = mark_of(claims, (uint64_t)node->range.begin, (uint64_t)node->range.end);
    *mark.word &= ~mark.bits;
    DL_DELETE2(claims->loose, node, PREVIOUS, NEXT);
}

static void gather_loose(struct claims *claims) {
    for (struct range_node *node; (node = claims->loose);) {
        unmark(claims, node);
        ranges_add(&claims->tree, node);
    }
}

void claims_add(struct claims *claims, struct range_node *node) {
    uint64_t begin = (uint64_t)node->range.begin, end = (uint64_t)node->range.end;
    struct mark mark = mark_of(claims, begin, end);
    if (!mark.bits || *mark.word & mark.bits) {
        ranges_add(&claims->tree, node);
        return;
    }
    *mark.word |= mark.bits;
    claims->lowest = claims->loose ? MIN(claims->lowest, begin) : begin;
    claims->highest = claims->loose ? MAX(claims->highest, end) : end;
    node->reach = 0;
    DL_PREPEND2(claims->loose, node, PREVIOUS, NEXT);
}

void claims_remove(struct claims *claims, struct range_node *node) {
    if (node->reach)
        ranges_remove(&claims->tree, node);
    else
        unmark(claims, node);
}

bool claims_overlap(struct claims *claims, const void *data, uint64_t bytes) {
    uint64_t begin = (uintptr_t)data, end = begin + bytes;
    if (bytes && claims->loose && begin < claims->highest && claims->lowest < end) {
        struct mark mark = mark_of(claims, begin, end);
        if (!mark.bits || *mark.word & mark.bits)
            gather_loose(claims);
    }
    return claims->tree && ranges_find(claims->tree, (struct wide_range){begin, end});
}

void claims_clear(struct claims *claims) {
    gather_loose(claims);
    claims->tree = NULL;
}
