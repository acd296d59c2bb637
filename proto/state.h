/* A reduction's exact state, as users fetch, store and merge it: a header, a body and a checksum,
 * all in little-endian 64-bit words. docs/reductions.md describes the format, and any change to it
 * needs a new STATE_VERSION. */
#pragma once

#include <string.h>

#include "proto/types.h"

enum {
    STATE_MAGIC = 0x53524a47, /* "GJRS" */
    STATE_VERSION = 1,
    STATE_SUM_WORDS = 34,
    STATE_SQUARES_WORDS = 67,
    STATE_PRODUCTS_WORDS = 68,
};

struct state_header {
    uint32_t magic;
    uint8_t version, family, type, flags;
};

/* Operations of one family can finish each other's states. Its number is that of its first. */
PORTABLE int state_family(int op) {
    if (op == OP_STD || op == OP_NORM)
        return OP_VAR;
    return op == OP_MEAN ? OP_SUM : op == OP_DIST ? OP_SQDIST : op;
}

/* 0 if the operation is not a reduction. */
PORTABLE size_t state_size(int op) {
    size_t word = sizeof(uint64_t);
    size_t frame = sizeof(struct state_header) + word;
    switch (state_family(op)) {
    case OP_SUM:
        return frame + word * (1 + STATE_SUM_WORDS);
    case OP_VAR:
        return frame + word * (1 + STATE_SUM_WORDS + STATE_SQUARES_WORDS);
    case OP_STATS:
        return frame + word * (6 + STATE_SUM_WORDS + STATE_SQUARES_WORDS);
    case OP_DOT:
    case OP_SQDIST:
        return frame + word * (1 + STATE_PRODUCTS_WORDS);
    case OP_MIN:
    case OP_MAX:
    case OP_ABSMAX:
        return frame + word;
    case OP_ARGMIN:
    case OP_ARGMAX:
    case OP_MAXDIFF:
        return frame + word * 2;
    default:
        return 0;
    }
}

/* The type of the values that went into a state, or TYPE_NONE if it is not one. */
PORTABLE int state_type(const void *state) {
    struct state_header header;
    memcpy(&header, state, sizeof header);
    bool known =
        header.magic == STATE_MAGIC && header.version == STATE_VERSION && header.type < TYPE_END;
    return known ? header.type : (int)TYPE_NONE;
}
