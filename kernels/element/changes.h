/* Which slot an element has, and the new values that wait to be copied into the target.
 *
 * Where the target is not much larger than the task, the task is dense: a slot's number is its
 * element's. Otherwise each element takes the number of one of its updates, the first to claim it
 * in a hash table, so that time and memory follow the updates. A journal's body is the changes. */
#pragma once

#include "kernels/element/remainder.h"
#include "proto/bin.h"

struct changes {
    uint64_t count;
    uint64_t *elements;   /* each slot's, or NO_ELEMENT; NULL if dense */
    void *values;         /* each slot's, in the target's type */
    uint64_t *remainders; /* each slot's word; NULL unless the task stores them */
    uint32_t row_width;   /* if not 0, `elements` has only the first of each row of so many */
};

/* No denser than this, so that the changes fit journal_bytes. Dense changes do not tell which
 * elements were updated, so they cannot start those afresh. */
PORTABLE bool atomic_is_dense(const struct task *task) {
    bool wide = type_size(task->output.type) > 4 || atomic_stores_remainders(task);
    return !atomic_forgets_remainders(task) &&
           task->output.count <= (wide ? 2 : 4) * atomic_update_count(task);
}

PORTABLE uint64_t atomic_slot_count(const struct task *task) {
    return atomic_is_dense(task) ? task->output.count : atomic_update_count(task);
}

PORTABLE uint64_t changes_bytes(const struct task *task, uint64_t count, bool dense) {
    unsigned words = !dense + atomic_stores_remainders(task);
    return count * (type_size(task->output.type) + words * sizeof(uint64_t));
}

PORTABLE struct changes changes_at(void *memory, uint64_t count, bool dense, bool has_remainders) {
    uint64_t *remainders = (uint64_t *)memory + (dense ? 0 : count);
    struct changes changes = {count, dense ? NULL : (uint64_t *)memory,
                              has_remainders ? remainders + count : remainders,
                              has_remainders ? remainders : NULL, 0};
    return changes;
}

PORTABLE struct changes journal_changes(struct journal *journal, const struct journal *header) {
    struct changes changes =
        changes_at(journal + 1, header->entries, header->dense, header->has_remainders);
    changes.row_width = header->row_width;
    return changes;
}

/* The header for changes that lie in a journal, without its stamp. */
PORTABLE struct journal journal_header(const struct changes *changes, uint64_t left_out) {
    struct journal header = {0};
    header.left_out = left_out;
    header.entries = changes->count;
    header.dense = !changes->elements;
    header.has_remainders = !!changes->remainders;
    header.row_width = changes->row_width;
    return header;
}

PORTABLE void changes_store(const struct changes *changes, unsigned size, uint64_t slot,
                            uint64_t bits, uint64_t remainder) {
    element_store(changes->values, size, slot, bits);
    if (changes->remainders)
        changes->remainders[slot] = remainder;
}

/* For changes that have no rows. */
PORTABLE uint64_t changes_element(const struct changes *changes, uint64_t slot) {
    return changes->elements ? changes->elements[slot] : slot;
}

PORTABLE uint64_t changes_element_in_rows(const struct changes *changes, uint64_t slot) {
    uint64_t width = changes->row_width;
    return width ? changes_element(changes, slot / width) + slot % width
                 : changes_element(changes, slot);
}

/* A list of each update's slot is of i32, u32 or 64-bit words. This is index_row for those. */
PORTABLE uint64_t listed_slot(int type, uint64_t bits) {
    return type == TYPE_I32 ? (uint64_t)(int64_t)(int32_t)bits : bits;
}

/* Gives an element of the target its new bits, and its remainder if the task stores those. */
PORTABLE void element_commit(const struct task *task, unsigned size, uint64_t element,
                             uint64_t bits, const uint64_t *remainder) {
    element_store(task->output.address, size, element, bits);
    if (remainder)
        remainder_store(&task->remainders, size, element, bits, *remainder);
    else if (task->remainders.words)
        remainders_forget(&task->remainders, size, element);
}

PORTABLE const uint64_t *changes_remainder(const struct changes *changes, uint64_t slot) {
    return changes->remainders ? &changes->remainders[slot] : NULL;
}

/* Safe to repeat. The check also covers a journal that is damaged. */
PORTABLE void changes_commit(const struct changes *changes, const struct task *task, unsigned size,
                             uint64_t slot) {
    uint64_t element = changes_element_in_rows(changes, slot);
    if (element < task->output.count)
        element_commit(task, size, element, element_load(changes->values, size, slot),
                       changes_remainder(changes, slot));
}

/* Whether a journal with this header is the task's, and can be copied to its target. */
PORTABLE bool journal_is_replayable(const struct journal *header, const struct task *task) {
    bool forgets = task->remainders.words && !header->has_remainders;
    return header->stamp == task->stamp && (forgets || header->entries <= task->output.count) &&
           (task->remainders.words || !header->has_remainders);
}
