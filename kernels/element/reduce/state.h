/* Writes and merges stored states. They may be unaligned, and a client may change one while it is
 * read, so each word is read once. A bad state is found out only at its end, after its limbs have
 * been added; the job then fails, and nothing that follows trusts what was gathered. */
#pragma once

#include "kernels/element/reduce/extreme.h"
#include "kernels/element/reduce/totals.h"
#include "proto/state.h"

enum { STATE_HAS_VALUE = 1 }; /* the flag of an extreme */

struct state_cursor {
    uint8_t *at;
    uint64_t checksum;
};

/* Each step can be undone, so a change to any one word changes the checksum. */
PORTABLE void state_pass(struct state_cursor *cursor, uint64_t word) {
    uint64_t mixed = (cursor->checksum ^ word) * 0x9e3779b97f4a7c15ULL;
    cursor->checksum = mixed ^ mixed >> 32;
    cursor->at += sizeof word;
}

/* A GPU faults on a word that is not aligned. The bytes are volatile because nvcc otherwise takes
 * the two ways for the same, and keeps the one that needs alignment. */
PORTABLE bool state_is_aligned(const struct state_cursor *cursor) {
    return (uintptr_t)cursor->at % sizeof(uint64_t) == 0;
}

PORTABLE void state_put(struct state_cursor *cursor, uint64_t word) {
    if (state_is_aligned(cursor))
        *(uint64_t *)cursor->at = word;
    else
        for (unsigned k = 0; k < sizeof word; k++)
            ((volatile uint8_t *)cursor->at)[k] = (uint8_t)(word >> 8 * k);
    state_pass(cursor, word);
}

PORTABLE uint64_t state_get(struct state_cursor *cursor) {
    uint64_t word = 0;
    if (state_is_aligned(cursor))
        word = *(uint64_t *)cursor->at;
    else
        for (unsigned k = 0; k < sizeof word; k++)
            word |= (uint64_t)((volatile uint8_t *)cursor->at)[k] << 8 * k;
    state_pass(cursor, word);
    return word;
}

PORTABLE struct state_cursor state_cursor_at(const struct span *states, int op, uint64_t index) {
    struct state_cursor cursor = {(uint8_t *)states->address + index * state_size(op), 0};
    return cursor;
}

PORTABLE uint64_t state_header_word(int op, int type, uint64_t flags) {
    struct state_header header = {STATE_MAGIC, STATE_VERSION, (uint8_t)state_family(op),
                                  (uint8_t)type, (uint8_t)flags};
    uint64_t word;
    memcpy(&word, &header, sizeof word);
    return word;
}

PORTABLE uint64_t state_flags(uint64_t header) { return header >> 56; }

/* Reads the checksum. The state must be of `type`, unless that is TYPE_NONE. */
PORTABLE bool state_is_sound(struct state_cursor *cursor, uint64_t header, int op, int type) {
    uint64_t checksum = cursor->checksum;
    int expected = type ? type : state_type(&header);
    return state_get(cursor) == checksum && expected &&
           header == state_header_word(op, expected, state_flags(header));
}

PORTABLE unsigned state_sum_words(int op) { return op_takes_pairs(op) ? 0 : STATE_SUM_WORDS; }

PORTABLE unsigned state_squares_words(int op) {
    if (op_takes_pairs(op))
        return STATE_PRODUCTS_WORDS;
    return op_needs_squares(op) ? STATE_SQUARES_WORDS : 0;
}

PORTABLE void state_put_limbs(struct state_cursor *cursor, struct limbs limbs, int exponent,
                              unsigned words) {
    int index = (exponent - limbs.exponent) / LIMB_BITS;
    for (unsigned k = 0; k < words; k++, index += 2)
        state_put(cursor, (uint32_t)limb_or_zero(limbs, index) |
                              (uint64_t)limb_or_zero(limbs, index + 1) << LIMB_BITS);
}

PORTABLE void limbs_add_word(struct limbs limbs, unsigned index, uint64_t word) {
    if (word) {
        limbs_add_at(limbs, 2 * index, (int32_t)word);
        limbs_add_at(limbs, 2 * index + 1, (int32_t)(word >> LIMB_BITS));
    }
}

/* Many loads at a time keep a GPU thread from waiting for each, often across PCIe. */
PORTABLE void state_add_limbs(struct state_cursor *cursor, struct limbs limbs, unsigned words) {
    enum { TOGETHER = 11 };
    unsigned done = 0;
    for (; state_is_aligned(cursor) && done + TOGETHER <= words; done += TOGETHER) {
        uint64_t loaded[TOGETHER];
        for (unsigned k = 0; k < TOGETHER; k++)
            loaded[k] = ((const uint64_t *)cursor->at)[k];
        for (unsigned k = 0; k < TOGETHER; k++) {
            state_pass(cursor, loaded[k]);
            limbs_add_word(limbs, done + k, loaded[k]);
        }
    }
    for (; done < words; done++)
        limbs_add_word(limbs, done, state_get(cursor));
}

/* The type that a state records. Where merged states had several, it is their joint type. */
PORTABLE int state_merged_type(int type, uint64_t sightings) {
    uint64_t types = sightings / SAW_STATE;
    if (types & (types - 1))
        for (int other = TYPE_NONE + 1; other < TYPE_END; other++)
            type = types >> other & 1 ? type_joint(type, other) : type;
    return type;
}

PORTABLE_CALL void state_write_totals(struct state_cursor cursor, int op, int type,
                                      struct totals totals, struct census census) {
    type = state_merged_type(type, census.sightings);
    if (census.count == census.nans) /* the only finite values were a strip's padding */
        census.sightings &= SAW_NAN;
    state_put(&cursor, state_header_word(op, type, census.sightings));
    state_put(&cursor, op == OP_STATS ? census.count : census.count - census.nans);
    if (op == OP_STATS) {
        bool any_finite = census.count > census.nans + census.infinities;
        state_put(&cursor, census.nans);
        state_put(&cursor, census.infinities);
        state_put(&cursor, census.zeros);
        state_put(&cursor, any_finite ? value_of_rank(type, OP_MIN, census.min_rank) : 0);
        state_put(&cursor, any_finite ? value_of_rank(type, OP_MAX, census.max_rank) : 0);
    }
    state_put_limbs(&cursor, totals.sum, LOWEST_SUM_EXPONENT, state_sum_words(op));
    state_put_limbs(&cursor, totals.squares, 2 * LOWEST_SUM_EXPONENT, state_squares_words(op));
    state_put(&cursor, cursor.checksum);
}

/* The totals have f64's limbs. Returns whether the state was sound. */
PORTABLE bool state_merge_totals(struct state_cursor cursor, int op, int type, struct totals totals,
                                 struct census *census) {
    uint64_t header = state_get(&cursor);
    uint64_t count = state_get(&cursor);
    struct census stored = {count, 0, 0, 0, 0, 0, state_flags(header), count >> 32};
    if (op == OP_STATS) {
        stored.nans = state_get(&cursor);
        stored.infinities = state_get(&cursor);
        stored.zeros = state_get(&cursor);
        uint64_t min = state_get(&cursor) & type_mask(type);
        uint64_t max = state_get(&cursor) & type_mask(type);
        if (count > stored.nans + stored.infinities) {
            stored.min_rank = value_rank(type, OP_MIN, min);
            stored.max_rank = value_rank(type, OP_MAX, max);
        }
    }

    state_add_limbs(&cursor, totals.sum, state_sum_words(op));
    state_add_limbs(&cursor, totals.squares, state_squares_words(op));
    bool counts_agree = stored.nans <= count && stored.infinities <= count - stored.nans;
    int required = op == OP_STATS ? type : (int)TYPE_NONE; /* limbs are alike for all types */
    if (!state_is_sound(&cursor, header, op, required) || !counts_agree)
        return false;
    stored.sightings |= (uint64_t)SAW_STATE << state_type(&header);
    census_merge(census, stored);
    return true;
}

PORTABLE_CALL void state_write_extreme(struct state_cursor cursor, int op, int type,
                                       struct extreme extreme) {
    bool found = op != OP_MAXDIFF && extreme.index != EXTREME_NOWHERE;
    state_put(&cursor, state_header_word(op, type, found ? STATE_HAS_VALUE : 0));
    if (op == OP_MAXDIFF) {
        state_put(&cursor, ~extreme.index);
        state_put(&cursor, extreme.rank);
    } else {
        state_put(&cursor, found ? extreme_bits(extreme, type, op) : 0);
        if (op_seeks_index(op))
            state_put(&cursor, found ? extreme.index : 0);
    }
    state_put(&cursor, cursor.checksum);
}

/* Returns whether the state was sound. */
PORTABLE bool state_merge_extreme(struct state_cursor cursor, int op, int type,
                                  struct extreme *extreme) {
    uint64_t header = state_get(&cursor);
    uint64_t first = state_get(&cursor);
    uint64_t second = op_seeks_index(op) || op == OP_MAXDIFF ? state_get(&cursor) : 0;
    struct extreme difference = {second, ~first};
    if (op == OP_MAXDIFF)
        extreme_merge(extreme, difference);
    else if (state_flags(header) & STATE_HAS_VALUE)
        extreme_add_value(extreme, type, op, false, first & type_mask(type), second);
    return state_is_sound(&cursor, header, op, type);
}
