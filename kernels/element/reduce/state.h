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

/* Reads the checksum. `type` is that of the job's first state, so if that is bad, any will do. */
PORTABLE bool state_is_sound(struct state_cursor *cursor, uint64_t header, int op, int type) {
    uint64_t checksum = cursor->checksum;
    int expected = type ? type : state_type(&header);
    return state_get(cursor) == checksum && expected &&
           header == state_header_word(op, expected, state_flags(header));
}

PORTABLE void state_put_limbs(struct state_cursor *cursor, struct limbs limbs, int exponent,
                              int words) {
    int index = (exponent - limbs.exponent) / LIMB_BITS;
    for (int k = 0; k < words; k++, index += 2)
        state_put(cursor, (uint32_t)limb_or_zero(limbs, index) |
                              (uint64_t)limb_or_zero(limbs, index + 1) << LIMB_BITS);
}

PORTABLE void state_add_limbs(struct state_cursor *cursor, struct limbs limbs, unsigned words) {
    for (unsigned k = 0; k < words; k++) {
        uint64_t word = state_get(cursor);
        limbs_add_at(limbs, 2 * k, (int32_t)word);
        limbs_add_at(limbs, 2 * k + 1, (int32_t)(word >> LIMB_BITS));
    }
}

PORTABLE_CALL void state_write_totals(struct state_cursor cursor, int op, int type,
                                      struct totals totals, struct census census) {
    if (census.count == census.nans) /* the only finite values were a batch's padding */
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
    state_put_limbs(&cursor, totals.sum, LOWEST_SUM_EXPONENT, STATE_SUM_WORDS);
    if (op_needs_squares(op))
        state_put_limbs(&cursor, totals.squares, 2 * LOWEST_SUM_EXPONENT, STATE_SQUARES_WORDS);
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

    state_add_limbs(&cursor, totals.sum, STATE_SUM_WORDS);
    if (op_needs_squares(op))
        state_add_limbs(&cursor, totals.squares, STATE_SQUARES_WORDS);
    bool counts_agree = stored.nans <= count && stored.infinities <= count - stored.nans;
    if (!state_is_sound(&cursor, header, op, type) || !counts_agree)
        return false;
    census_merge(census, stored);
    return true;
}

PORTABLE_CALL void state_write_extreme(struct state_cursor cursor, int op, int type,
                                       struct extreme extreme) {
    bool found = extreme.index != EXTREME_NOWHERE;
    state_put(&cursor, state_header_word(op, type, found ? STATE_HAS_VALUE : 0));
    state_put(&cursor, found ? extreme_bits(extreme, type, op) : 0);
    if (op_seeks_index(op))
        state_put(&cursor, found ? extreme.index : 0);
    state_put(&cursor, cursor.checksum);
}

/* Returns whether the state was sound. */
PORTABLE bool state_merge_extreme(struct state_cursor cursor, int op, int type,
                                  struct extreme *extreme) {
    uint64_t header = state_get(&cursor);
    uint64_t bits = state_get(&cursor) & type_mask(type);
    uint64_t index = op_seeks_index(op) ? state_get(&cursor) : 0;
    if (state_flags(header) & STATE_HAS_VALUE)
        extreme_add_value(extreme, type, op, false, bits, index);
    return state_is_sound(&cursor, header, op, type);
}
