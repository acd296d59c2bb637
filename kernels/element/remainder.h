/* What rounding hides of a named float buffer's totals. An element's total is its value plus its
 * remainder, for as long as it has the bits that it had when the remainder was stored.
 *
 * The memory holds a word for each element, then those bits, then records. A word is the remainder
 * as an f64, or a NaN that names a record of digits, for the few that no f64 holds. A record is in
 * use while its owner's word names it, and never changes then: a task puts new remainders in free
 * records, so that only its words go through the journal. Zeros are a valid start, and a copy into
 * memory with more records is valid too. */
#pragma once

#include "kernels/element/digits.h"
#include "kernels/task.h"

/* Digit d of a record counts units of 2^(RECORD_LOW + 32 d), and the last has the sign. */
enum { RECORD_LOW = -1184, RECORD_DIGITS = 68 };

/* Places that an element tries before it calls the records too few. */
enum { RECORD_TRIES = 32 };

#define RECORD_TAG 0x7ff8000000000000ULL
#define NO_ROOM UINT64_MAX /* in place of a word */

struct remainder_record {
    uint64_t owner;
    unsigned long long stamp; /* of the last task to try it */
    uint32_t digits[RECORD_DIGITS];
};

/* Where the records start. */
PORTABLE uint64_t remainders_head_bytes(uint64_t elements, int type) {
    return (elements + divide_up(elements * type_size(type), sizeof(uint64_t))) * sizeof(uint64_t);
}

PORTABLE uint64_t remainders_bytes(uint64_t elements, int type, uint64_t records) {
    return remainders_head_bytes(elements, type) + records * sizeof(struct remainder_record);
}

PORTABLE struct remainder_record *record_at(const struct remainders *all, uint64_t word) {
    char *records = (char *)all->words + remainders_head_bytes(all->elements, all->type);
    return (struct remainder_record *)records + (uint32_t)word;
}

PORTABLE bool word_names_record(uint64_t word) { return word >> 32 == RECORD_TAG >> 32; }

/* The word of a target's element that holds `bits`. `size` is its type's. */
PORTABLE uint64_t remainder_load(const struct remainders *all, unsigned size, uint64_t element,
                                 uint64_t bits) {
    uint64_t at = all->target_start + element;
    uint64_t word = all->words ? all->words[at] : 0;
    return word && element_load(all->words + all->elements, size, at) == bits ? word : 0;
}

PORTABLE void remainder_store(const struct remainders *all, unsigned size, uint64_t element,
                              uint64_t bits, uint64_t word) {
    uint64_t at = all->target_start + element;
    all->words[at] = word;
    if (word)
        element_store(all->words + all->elements, size, at, bits);
}

/* Starts afresh all that a target's element overlaps, which may be of another size. */
PORTABLE void remainders_forget(const struct remainders *all, unsigned size, uint64_t element) {
    uint64_t byte = (all->target_start + element) * size;
    unsigned own_size = type_size(all->type);
    for (uint64_t at = byte / own_size; at * own_size < byte + size; at++)
        all->words[at] = 0;
}

/* Mixes all 64 bits, since elements often come in strides. */
PORTABLE uint64_t hashed_place(uint64_t key, uint64_t places) {
    uint64_t hash = key * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9ULL;
    return (uint64_t)((unsigned __int128)hash * places >> 64);
}

/* The word of a free record that no other thread of the task will take, or NO_ROOM. */
PORTABLE uint64_t record_take(const struct task *task, uint64_t element) {
    const struct remainders *all = &task->remainders;
    uint64_t owner = all->target_start + element;
    for (unsigned tried = 0; all->records && tried < RECORD_TRIES; tried++) {
        uint64_t key = (task->stamp << 40) + owner * RECORD_TRIES + tried;
        uint64_t word = RECORD_TAG | hashed_place(key, all->records);
        struct remainder_record *record = record_at(all, word);
#ifdef __CUDA_ARCH__
        uint64_t last = atomicExch(&record->stamp, task->stamp);
#else
        uint64_t last = __atomic_exchange_n(&record->stamp, task->stamp, __ATOMIC_RELAXED);
#endif
        if (last != task->stamp && all->words[record->owner] != word) {
            record->owner = owner;
            return word;
        }
    }
    return NO_ROOM;
}
