/* One update of an atomic task: how its element and value are read and checked, and how the faults
 * found in all of them become the task's outcome. */
#pragma once

#include "kernels/element/conversion.h"
#include "kernels/element/value.h"
#include "proto/bin.h"

/* In order of rank: a task reports the first kind that it has. */
enum fault { FAULT_INDEX, FAULT_VALUE, FAULT_SUM, FAULT_ROOM, FAULT_END };

/* `position` is the lowest number of an index, an update or an element, as the fault is. */
struct fault_record {
    uint64_t count, position, bits;
};

PORTABLE void fault_merge(struct fault_record *record, struct fault_record other) {
    uint64_t count = record->count + other.count;
    if (!record->count || (other.count && other.position < record->position))
        *record = other;
    record->count = count;
}

PORTABLE uint64_t span_element(const struct span *span, uint64_t index) {
    if (span->memory == MEMORY_SCALAR)
        return span->bits;
    return element_load(span->address, type_size(span->type), index);
}

/* An integer add that keeps only the low bits and does not count the wraps, as hardware does. */
PORTABLE bool adds_modulo(const struct task *task) {
    return task->recipe.op == OP_ADD && task->recipe.overflow == OVERFLOW_WRAP &&
           !atomic_is_default(task);
}

/* The type in which update_value gives the values. */
PORTABLE int value_type(const struct task *task) {
    return task->recipe.op == OP_ADD && !adds_modulo(task) ? task->input.type : task->output.type;
}

PORTABLE bool values_must_be_whole(const struct task *task) {
    return task->recipe.op == OP_ADD && type_is_float(task->input.type) &&
           !type_is_float(task->output.type);
}

/* Whether update_value leaves every value as it is, and refuses none. */
PORTABLE bool values_are_ready(const struct task *task) {
    return value_type(task) == task->input.type && !values_must_be_whole(task);
}

/* Makes the task's modes explicit, and gives a scalar the target's type if that holds it exactly,
 * so that it takes the same paths as an array of that type. */
PORTABLE void atomic_resolve(struct task *task) {
    struct recipe *recipe = &task->recipe;
    if (recipe->op == OP_ADD && recipe->overflow == OVERFLOW_ERROR && !atomic_is_default(task))
        recipe->overflow = type_is_float(task->output.type) ? OVERFLOW_IEEE : OVERFLOW_WRAP;
    if (task->input.memory != MEMORY_SCALAR || task->input.type == task->output.type)
        return;
    struct number given = number_decode(task->input.type, task->input.bits);
    struct rounding how = {ROUND_ZERO, (enum overflow)recipe->overflow, 0};
    uint64_t bits = number_encode(task->output.type, given, how).bits;
    struct number kept = number_decode(task->output.type, bits);
    if (kept.category == given.category && kept.negative == given.negative &&
        kept.significand == given.significand &&
        (kept.exponent == given.exponent || !kept.significand)) {
        task->input.type = task->output.type;
        task->input.bits = bits;
    }
}

PORTABLE bool number_is_whole(struct number number) {
    return number.category == NUMBER_FINITE && !number_truncate(number, -number.exponent).rest;
}

/* An update's value in value_type, from its bits as given. EVENT_OVERFLOW refuses it. */
PORTABLE struct rounded update_value(const struct task *task, uint64_t update, uint64_t bits) {
    if (values_are_ready(task))
        return rounded_as(bits, EVENT_NONE);
    struct number number = number_decode(task->input.type, bits);
    bool adds = task->recipe.op == OP_ADD;
    bool saturates = number.category != NUMBER_FINITE && task->recipe.overflow == OVERFLOW_SATURATE;
    if (values_must_be_whole(task) && !number_is_whole(number) && !saturates)
        return rounded_as(0, EVENT_OVERFLOW);
    if (adds && !adds_modulo(task))
        return rounded_as(bits, EVENT_NONE);
    struct rounded value =
        number_encode(task->output.type, number, rounding_at(&task->recipe, update));
    return adds ? rounded_as(value.bits, EVENT_NONE) : value;
}

PORTABLE void tally_event(struct tallies *tallies, enum event event) {
    tallies->clamped += event == EVENT_CLAMPED;
    tallies->flushed += event == EVENT_FLUSHED;
}

PORTABLE unsigned binning_rank(const struct task *task) {
    return (unsigned)bin_rank(&task->recipe, task->aux.count);
}

PORTABLE void binning_prepare(struct binning *binning, const struct task *task) {
    binning_read(binning, &task->recipe, (const double *)task->aux.address, task->aux.count);
}

PORTABLE bool values_may_be_skipped(const struct task *task) {
    return task->recipe.flags & FLAG_SKIP_NAN && type_is_float(task->input.type);
}

/* Whether the index operand, as it is, lists each update's element in words of 32 or 64 bits, and
 * only those can be at fault. */
PORTABLE bool updates_are_plain(const struct task *task) {
    return !binning_rank(task) && row_width(&task->recipe) == 1 &&
           type_size(task->index.type) >= sizeof(uint32_t) && values_are_ready(task) &&
           !values_may_be_skipped(task);
}

/* What one thread has found in the updates that it has read. */
struct checker {
    struct tallies tallies;
    struct fault_record bad_indices, bad_values;
};

/* The first element of the row that index or point `pick` picks, or NO_ELEMENT. Several threads may
 * read it, and for one of them it `counts`. */
PORTABLE uint64_t pick_read(const struct task *task, const struct binning *binning, uint64_t pick,
                            bool counts, struct checker *checker) {
    uint64_t width = row_width(&task->recipe);
    if (binning->rank) {
        uint64_t row = binning_row(binning, task->index.address, task->index.type, pick);
        checker->tallies.left_out += row == NO_ELEMENT && counts;
        return row == NO_ELEMENT ? NO_ELEMENT : row * width;
    }
    uint64_t index = element_load(task->index.address, type_size(task->index.type), pick);
    uint64_t row = index_row(task->index.type, index);
    if ((unsigned __int128)row * width < task->output.count)
        return row * width;
    struct fault_record bad = {1, pick, index};
    if (counts)
        fault_merge(&checker->bad_indices, bad);
    return NO_ELEMENT;
}

struct update {
    uint64_t element; /* NO_ELEMENT if the update is faulty or left out */
    uint64_t value;   /* in value_type */
};

/* The update of one column of a row that pick_read gave. `given` is its value's bits. */
PORTABLE struct update update_in_row(const struct task *task, uint64_t row_start, uint64_t column,
                                     uint64_t number, uint64_t given, struct checker *checker) {
    struct update update = {NO_ELEMENT, 0};
    if (row_start == NO_ELEMENT)
        return update;
    if (task->recipe.flags & FLAG_SKIP_NAN && value_is_nan(task->input.type, given)) {
        checker->tallies.left_out++;
        return update;
    }
    struct rounded value = update_value(task, number, given);
    struct fault_record bad = {1, number, given};
    tally_event(&checker->tallies, value.event);
    if (value.event == EVENT_OVERFLOW) {
        fault_merge(&checker->bad_values, bad);
    } else {
        update.element = row_start + column;
        update.value = value.bits;
    }
    return update;
}

/* Reads each operand once, so what it returns is what was checked. */
PORTABLE struct update update_read(const struct task *task, const struct binning *binning,
                                   uint64_t number, struct checker *checker) {
    uint64_t width = row_width(&task->recipe);
    uint64_t pick = width > 1 ? number / width : number;
    uint64_t column = number - pick * width;
    uint64_t given = span_element(&task->input, number);
    return update_in_row(task, pick_read(task, binning, pick, !column, checker), column, number,
                         given, checker);
}

/* A task that failed changed nothing, so it has no tallies. */
PORTABLE void atomic_conclude(const struct task *task, const struct fault_record faults[FAULT_END],
                              struct tallies tallies, struct outcome *outcome) {
    for (int fault = 0; fault < FAULT_END; fault++) {
        if (!faults[fault].count)
            continue;
        bool is_fraction = fault == FAULT_VALUE && task->recipe.op == OP_ADD;
        outcome->status = fault == FAULT_INDEX  ? STATUS_BAD_INDEX
                          : fault == FAULT_ROOM ? STATUS_LIMIT
                          : is_fraction         ? STATUS_FRACTION
                                                : STATUS_DOES_NOT_FIT;
        outcome->offenders.count = faults[fault].count;
        uint64_t base = fault == FAULT_INDEX   ? task->recipe.base / row_width(&task->recipe)
                        : fault == FAULT_VALUE ? task->recipe.base
                                               : 0;
        outcome->offenders.first_index = base + faults[fault].position;
        outcome->offenders.first_bits = faults[fault].bits;
        outcome->offenders.first_type = fault == FAULT_INDEX   ? task->index.type
                                        : fault == FAULT_VALUE ? task->input.type
                                                               : (uint8_t)TYPE_F64;
        return;
    }
    outcome->tallies = tallies;
}
