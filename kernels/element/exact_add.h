/* An element's new value and remainder after an add, from its old ones and the exact sum of its
 * updates. Nearly always two doubles hold all of it. Where they would lose a bit, digits that span
 * every f64 do. Both ways give the same bits and the same word. */
#pragma once

#include "kernels/element/fold.h"
#include "kernels/element/remainder.h"
#include "kernels/element/short_sum.h"

/* To round the result once more, to fewer bits, is to round high + low. */
PORTABLE double rounded_to_odd(double high, double low) {
    uint64_t bits = f64_to_bits(high);
    if (low != 0 && !(bits & 1))
        bits += (low > 0) == (high > 0) ? 1 : UINT64_MAX;
    return f64_from_bits(bits);
}

/* Rounds to nearest. False where it cannot tell the result, or the result is no ordinary number. */
PORTABLE bool finish_short_sum(const struct task *task, int type, struct short_sum sum,
                               uint64_t old, uint64_t remainder, struct finished *result) {
    short_sum_add(&sum, value_as_double(type, old));
    if (remainder)
        short_sum_add(&sum, f64_from_bits(remainder));
    double rest = sum.low != 0 ? add_with_error(&sum.high, sum.low) : 0;
    uint64_t bits = f64_to_bits(sum.high);
    if (type != TYPE_F64) {
        double odd = rounded_to_odd(sum.high, rest);
        bits = type == TYPE_F32 ? f32_to_bits((float)odd)
                                : nearest_bits(type, number_decode(TYPE_F64, f64_to_bits(odd)));
        double lost = add_with_error(&rest, sum.high - value_as_double(type, bits));
        sum.lost |= lost != 0 && task->remainders.kept;
    }
    struct finished found = {bits, 0, EVENT_NONE, rest != 0 ? f64_to_bits(rest) : 0};
    *result = found;
    return !sum.lost && value_is_finite(type, old) &&
           (value_magnitude(type, bits) - 1 < type_max_bits(type) || sum.high == 0);
}

/* As a record's digits, with room for any digit of a slot. */
struct long_sum {
    int64_t digits[RECORD_DIGITS + 4];
    unsigned marks;
};

PORTABLE void long_sum_add(struct long_sum *sum, bool negative, uint64_t magnitude, int exponent) {
    int position = exponent - RECORD_LOW;
    unsigned __int128 shifted = (unsigned __int128)magnitude << position % DIGIT_BITS;
    for (int digit = position / DIGIT_BITS; shifted; digit++, shifted >>= DIGIT_BITS)
        sum->digits[digit] += negative ? -(int64_t)(uint32_t)shifted : (int64_t)(uint32_t)shifted;
    sum->marks |= magnitude ? MARK_PLUS_ZERO : 0; /* in case it cancels */
}

PORTABLE_CALL void long_sum_add_value(struct long_sum *sum, int type, uint64_t bits) {
    unsigned mark = mark_of(number_decode(type, bits));
    sum->marks |= mark;
    if (!mark)
        long_sum_add(sum, value_is_negative(type, bits), value_significand(type, bits),
                     value_exponent(type, bits));
}

PORTABLE_CALL struct number long_sum_total(const struct long_sum *sum) {
    struct window window = {RECORD_LOW, sizeof sum->digits / sizeof *sum->digits};
    struct digit_sum digits = digit_sum_of(sum->digits, 1, window, sum->marks);
    return digit_sum_total(&digits, number_from_parts(true, 0, 0));
}

PORTABLE void long_sum_add_remainder(struct long_sum *sum, const struct remainders *all,
                                     uint64_t word) {
    if (!word_names_record(word)) {
        long_sum_add_value(sum, TYPE_F64, word);
        return;
    }
    const uint32_t *digits = record_at(all, word)->digits;
    for (int digit = 0; digit < RECORD_DIGITS - 1; digit++)
        sum->digits[digit] += digits[digit];
    sum->digits[RECORD_DIGITS - 1] += (int32_t)digits[RECORD_DIGITS - 1];
    sum->marks |= MARK_PLUS_ZERO;
}

/* The word for a sum that is an element's remainder. */
PORTABLE uint64_t long_sum_as_word(const struct long_sum *sum, const struct task *task,
                                   uint64_t element) {
    const int spare_bits = 63 - type_traits(TYPE_F64).fraction_bits;
    struct number rest = long_sum_total(sum);
    if (!rest.tail && !(rest.significand << (64 - spare_bits)))
        return rest.significand ? nearest_bits(TYPE_F64, rest) : 0;
    uint64_t word = record_take(task, element);
    int64_t carry = 0;
    for (int digit = 0; word != NO_ROOM && digit < RECORD_DIGITS; digit++, carry >>= DIGIT_BITS) {
        carry += sum->digits[digit];
        record_at(&task->remainders, word)->digits[digit] = (uint32_t)carry;
    }
    return word;
}

/* Serves any modes. Changes the sum. */
PORTABLE_CALL struct finished long_sum_finish(const struct task *task, struct long_sum *sum,
                                              uint64_t element, uint64_t old, uint64_t remainder) {
    int type = task->output.type;
    long_sum_add_value(sum, type, old);
    if (remainder)
        long_sum_add_remainder(sum, &task->remainders, remainder);
    struct number total = long_sum_total(sum);
    struct finished result = finish_number(task, type, total, element);
    if (task->remainders.kept && total.category == NUMBER_FINITE &&
        result.event != EVENT_OVERFLOW) {
        if (value_magnitude(type, result.bits))
            long_sum_add_value(sum, type, result.bits ^ type_sign_bit(type));
        result.remainder = long_sum_as_word(sum, task, element);
    }
    return result;
}

PORTABLE_CALL struct finished finish_long_digits(const struct task *task, struct digit_sum digits,
                                                 uint64_t element, uint64_t old,
                                                 uint64_t remainder) {
    struct long_sum sum = {{0}, digits.marks};
    for (int digit = digits.lowest; digit <= digits.highest; digit++) {
        uint64_t amount = (uint64_t)digits.digits[digit * digits.stride];
        long_sum_add(&sum, value_is_negative(TYPE_I64, amount), value_magnitude(TYPE_I64, amount),
                     digits.window.low + DIGIT_BITS * digit);
    }
    return long_sum_finish(task, &sum, element, old, remainder);
}

/* Whether a total may have rounded to zero on its way, although its updates were whole multiples
 * of the type's least value. */
PORTABLE bool remainder_is_too_fine(int type, uint64_t word) {
    if (type == TYPE_F64 || !word)
        return false;
    double least = value_as_double(type, 1);
    return !(trunc(f64_from_bits(word) / least) * least == f64_from_bits(word));
}

/* What an element comes to, once the task's limits on a remainder are applied. */
PORTABLE struct finished finished_within_limits(const struct task *task, int type,
                                                struct finished result) {
    if (!task->remainders.kept)
        result.remainder = 0;
    else if (task->ceiling && remainder_is_too_fine(type, result.remainder))
        result.event = EVENT_OVERFLOW;
    if (result.remainder && !task->remainders.words)
        result.remainder = NO_ROOM;
    return finished_under_ceiling(task, type, result);
}

/* finish_digits for a task that keeps remainders. */
PORTABLE struct finished finish_total(const struct task *task, int type, const struct slots *slots,
                                      uint64_t slot, uint64_t element, uint64_t old) {
    const int64_t *digits = (const int64_t *)slots->words + slot;
    struct window window = slots->form.window;
    unsigned marks = slots_marks(slots)[slot];
    uint64_t remainder = remainder_load(&task->remainders, type_size(type), element, old);
    struct finished result = {old, 0, EVENT_NONE, remainder};
    struct short_sum sum = short_sum_empty();
    bool empty = !marks;
    for (int digit = 0; digit < window.digits; digit++) {
        double amount = (double)digits[digit * slots->count];
        int exponent = window.low + DIGIT_BITS * digit;
        if (amount == 0)
            continue;
        empty = false;
        sum.lost |= fabs(amount) >= 0x1p53 || exponent <= -1023 || exponent >= 1024;
        short_sum_add(&sum, amount * f64_power_of_two(exponent));
    }
    if (empty)
        return result;
    if (marks & MARK_PLUS_ZERO)
        short_sum_add(&sum, 0);
    sum.lost |= (marks & ~(MARK_PLUS_ZERO | MARK_MINUS_ZERO)) != 0;
    if (!finish_short_sum(task, type, sum, old, remainder, &result))
        result = finish_long_digits(task, digit_sum_of(digits, slots->count, window, marks),
                                    element, old, remainder);
    return finished_within_limits(task, type, result);
}

/* The new value of `element`, which holds `old` and has `slot`. `type` is the target's. */
PORTABLE struct finished slot_finish(const struct task *task, int type, const struct slots *slots,
                                     uint64_t slot, uint64_t element, uint64_t old) {
    if (slots->form.fold != FOLD_DIGITS)
        return finish_word(task, slots, slot, old);
    return type_is_float(type) && task->remainders.kept
               ? finish_total(task, type, slots, slot, element, old)
               : finish_digits(task, type, slots, slot, element, old);
}
