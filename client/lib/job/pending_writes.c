#include "client/lib/job/pending_writes.h"

#include <sys/param.h>
#include <utlist.h>

#define PREVIOUS children[0]
#define NEXT children[1]

enum { LINE = 64 };

/* The bitmap's word and bits for some bytes; no bits where they are not all in one line. */
struct line_mark {
    uint64_t *word, bits;
};

static struct line_mark mark_of(struct pending_writes *writes, uint64_t begin, uint64_t end) {
    uint64_t line = begin / LINE;
    uint64_t bits = (end - 1) / LINE == line ? ~0ULL >> (LINE - (end - begin)) << begin % LINE : 0;
    return (struct line_mark){&writes->lines[(line + line / PENDING_LINES) % PENDING_LINES], bits};
}

static void unmark(struct pending_writes *writes, struct range_node *node) {
    struct line_mark mark = mark_of(writes, (uint64_t)node->range.begin, (uint64_t)node->range.end);
    *mark.word &= ~mark.bits;
    DL_DELETE2(writes->loose, node, PREVIOUS, NEXT);
}

static void gather_loose(struct pending_writes *writes) {
    for (struct range_node *node; (node = writes->loose);) {
        unmark(writes, node);
        ranges_add(&writes->tree, node);
    }
}

void pending_writes_add(struct pending_writes *writes, struct range_node *node) {
    uint64_t begin = (uint64_t)node->range.begin, end = (uint64_t)node->range.end;
    struct line_mark mark = mark_of(writes, begin, end);
    if (!mark.bits || *mark.word & mark.bits) {
        ranges_add(&writes->tree, node);
        return;
    }
    *mark.word |= mark.bits;
    writes->lowest = writes->loose ? MIN(writes->lowest, begin) : begin;
    writes->highest = writes->loose ? MAX(writes->highest, end) : end;
    node->reach = 0;
    DL_PREPEND2(writes->loose, node, PREVIOUS, NEXT);
}

void pending_writes_remove(struct pending_writes *writes, struct range_node *node) {
    if (node->reach)
        ranges_remove(&writes->tree, node);
    else
        unmark(writes, node);
}

bool pending_writes_overlap(struct pending_writes *writes, const void *data, uint64_t bytes) {
    uint64_t begin = (uintptr_t)data, end = begin + bytes;
    if (bytes && writes->loose && begin < writes->highest && writes->lowest < end) {
        struct line_mark mark = mark_of(writes, begin, end);
        if (!mark.bits || *mark.word & mark.bits)
            gather_loose(writes);
    }
    return writes->tree && ranges_find(writes->tree, (struct wide_range){begin, end});
}

void pending_writes_clear(struct pending_writes *writes) {
    gather_loose(writes);
    writes->tree = NULL;
}
