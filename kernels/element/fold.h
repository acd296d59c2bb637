/* How the updates of one element combine. Each element that may be updated has a slot in scratch
 * memory, which starts as zeros and takes updates in any order: as digits for an exact add, and as
 * one word for everything else. The element's new value then comes from its old one and the slot.
 */
#pragma once

#include "kernels/element/digits.h"
#include "kernels/element/quick_total.h"
#include "kernels/element/remainder.h"
#include "kernels/element/update.h"

enum fold {
    FOLD_DIGITS,
    FOLD_MAX, /* of keys for min and max, and of update numbers for exchange */
    FOLD_OR,  /* of inverted bits for and */
    FOLD_XOR,
    FOLD_MODULO,

    /* Only the CUDA backend chooses these: */
    FOLD_FLOAT, /* a relaxed add in f32 */
    FOLD_SUM,   /* an exact add of i32 in 64 bits */
};

PORTABLE enum fold fold_of(const struct task *task) {
    switch (task->recipe.op) {
    case OP_ADD:
        return adds_modulo(task) ? FOLD_MODULO : FOLD_DIGITS;
    case OP_AND:
    case OP_OR:
        return FOLD_OR;
    case OP_XOR:
        return FOLD_XOR;
    default:
        return FOLD_MAX;
    }
}

PORTABLE uint64_t fold_combine(enum fold fold, uint64_t a, uint64_t b) {
    switch (fold) {
    case FOLD_MAX:
        return a > b ? a : b;
    case FOLD_OR:
        return a | b;
    case FOLD_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

PORTABLE uint64_t nan_word(int type) { return type_size(type) > 4 ? UINT64_MAX : UINT32_MAX; }

/* Chosen so that a word of 0 changes nothing. NaN wins both min and max. */
PORTABLE uint64_t word_of_bits(int op, int type, uint64_t bits) {
    if (op == OP_MIN || op == OP_MAX)
        return value_is_nan(type, bits) ? nan_word(type) : value_rank(type, op, bits);
    if (type == TYPE_BOOL && (op == OP_AND || op == OP_OR || op == OP_XOR))
        bits = bits != 0;
    return op == OP_AND ? bits ^ type_mask(type) : bits;
}

PORTABLE uint64_t bits_of_word(int op, int type, uint64_t word) {
    if (op != OP_MIN && op != OP_MAX)
        return (op == OP_AND ? ~word : word) & type_mask(type);
    bool is_nan = type_is_float(type) && word == nan_word(type);
    return is_nan ? type_nan_bits(type) : value_of_rank(type, op, word);
}

/* An element's new bits after a word, for any operation but exchange. */
PORTABLE uint64_t word_apply(enum fold fold, int op, int type, uint64_t old, uint64_t word) {
    return bits_of_word(op, type, fold_combine(fold, word_of_bits(op, type, old), word));
}

/* One read-modify-write of a task that fetches. `value` is in value_type. */
PORTABLE uint64_t fetch_step(const struct task *task, uint64_t update, uint64_t old, uint64_t value,
                             uint64_t expected) {
    int op = task->recipe.op;
    int type = task->output.type;
    if (op == OP_EXCHANGE || op == OP_CAS)
        return op == OP_EXCHANGE || old == expected ? value : old;
    if (fold_of(task) != FOLD_DIGITS)
        return word_apply(fold_of(task), op, type, old, word_of_bits(op, type, value));
    struct number sum =
        number_add(number_decode(type, old), number_decode(task->input.type, value));
    return number_encode(type, sum, rounding_at(&task->recipe, update)).bits;
}

/* What a slot holds. */
struct slot_form {
    enum fold fold;
    unsigned word_size;
    struct window window; /* one digit, for a word */
};

/* `extremes` are the values', and matter only where values_need_survey. */
PORTABLE struct slot_form slot_form_of(const struct task *task, struct extremes extremes) {
    uint64_t updates = atomic_update_count(task);
    bool wide = task->recipe.op == OP_EXCHANGE ? updates >> 32 : type_size(task->output.type) > 4;
    struct slot_form form = {fold_of(task), wide ? 8U : 4U, {0, 1}};
    if (form.fold == FOLD_DIGITS) {
        form.word_size = sizeof(int64_t);
        form.window = window_of(task->input.type, extremes, updates);
    }
    return form;
}

PORTABLE bool values_need_survey(const struct task *task) {
    return fold_of(task) == FOLD_DIGITS && type_needs_survey(task->input.type);
}

PORTABLE unsigned slot_bytes(struct slot_form form) {
    return form.word_size * form.window.digits + (form.fold == FOLD_DIGITS ? sizeof(uint32_t) : 0);
}

/* `count` slots: a row of words for each digit, and then for digits a row of marks. */
struct slots {
    void *words;
    uint64_t count;
    struct slot_form form;
};

PORTABLE uint32_t *slots_marks(const struct slots *slots) {
    return (uint32_t *)((int64_t *)slots->words + slots->count * slots->form.window.digits);
}

/* `sum` is the exact result as f64, where it overflowed. */
struct finished {
    uint64_t bits, sum;
    enum event event;
    uint64_t remainder; /* its word, or NO_ROOM; 0 unless the task keeps them */
};

/* What one thread has found in the elements that it has finished. */
struct finisher {
    struct tallies tallies;
    struct fault_record overflows;
    unsigned lacking_room;
};

PORTABLE void finisher_note(struct finisher *finisher, struct finished result, uint64_t element) {
    struct fault_record overflow = {1, element, result.sum};
    tally_event(&finisher->tallies, result.event);
    if (result.event == EVENT_OVERFLOW)
        fault_merge(&finisher->overflows, overflow);
    finisher->lacking_room += result.remainder == NO_ROOM;
}

PORTABLE struct finished finished_under_ceiling(const struct task *task, int type,
                                                struct finished result) {
    if (task->ceiling && value_is_finite(type, result.bits) &&
        value_magnitude(type, result.bits) > task->ceiling)
        result.event = EVENT_OVERFLOW;
    return result;
}

/* Rounds an element's exact total. */
PORTABLE struct finished finish_number(const struct task *task, int type, struct number total,
                                       uint64_t element) {
    struct rounded rounded = number_encode(type, total, rounding_of_output(&task->recipe, element));
    struct finished result = {rounded.bits, 0, atomic_is_default(task) ? rounded.event : EVENT_NONE,
                              0};
    if (result.event == EVENT_OVERFLOW)
        result.sum = nearest_bits(TYPE_F64, total);
    return result;
}

PORTABLE struct finished finish_word(const struct task *task, const struct slots *slots,
                                     uint64_t slot, uint64_t old) {
    uint64_t word = element_load(slots->words, slots->form.word_size, slot);
    struct finished result = {old, 0, EVENT_NONE, 0};
    if (word && task->recipe.op == OP_EXCHANGE)
        result.bits = update_value(task, word - 1, span_element(&task->input, word - 1)).bits;
    else if (word)
        result.bits = word_apply(slots->form.fold, task->recipe.op, task->output.type, old, word);
    return result;
}

PORTABLE struct finished finish_digits(const struct task *task, int type, const struct slots *slots,
                                       uint64_t slot, uint64_t element, uint64_t old) {
    const int64_t *digits = (const int64_t *)slots->words + slot;
    unsigned marks = slots_marks(slots)[slot];
    struct finished result = {old, 0, EVENT_NONE, 0};
    if (task->recipe.round == ROUND_NEAREST &&
        quick_total(type, digits, slots->count, slots->form.window, marks, &result.bits))
        return result;
    struct digit_sum sum = digit_sum_of(digits, slots->count, slots->form.window, marks);
    if (digit_sum_is_empty(&sum))
        return result;
    result = finish_number(task, type, digit_sum_total(&sum, number_decode(type, old)), element);
    return type_is_float(type) ? result : finished_under_ceiling(task, type, result);
}
