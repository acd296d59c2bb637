/* Folds an atomic task's updates into slots, and works out the new values. Threads share no slot.
 * Where slots are few, each thread has a copy of them all and a share of the updates. Otherwise
 * each has a range of the slots and picks its updates from all of them, in as many rounds as keep
 * the scratch in proportion to the task. */
#include <string.h>

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/vector.h"

enum { COPY_BYTES = 2 << 20 };

/* One round: `threads` parts of `slots.count` slots each, `pitch` bytes apart. */
struct round_of_slots {
    struct slots slots;
    uint64_t pitch;
    uint64_t first;
    bool copies;
};

static struct slots round_part(const struct round_of_slots *round, int thread) {
    struct slots part = round->slots;
    part.words = (char *)part.words + thread * round->pitch;
    return part;
}

/* The first slot of a thread's part. */
static uint64_t round_first(const struct round_of_slots *round, int thread) {
    return round->copies ? 0 : round->first + thread * round->slots.count;
}

static inline void add_to_digit(const struct slots *slots, uint64_t slot, int digit,
                                int64_t amount) {
    for (; amount && digit < slots->form.window.digits; digit++) {
        uint64_t *word = (uint64_t *)slots->words + digit * slots->count + slot;
        uint64_t before = *word;
        *word += (uint64_t)amount;
        if (!*word)
            slots_marks(slots)[slot] |= MARK_PLUS_ZERO;
        amount = digit_carry(before, amount);
    }
}

static inline void add_to_word(const struct slots *slots, uint64_t slot, uint64_t word) {
    unsigned size = slots->form.word_size;
    element_store(slots->words, size, slot,
                  fold_combine(slots->form.fold, element_load(slots->words, size, slot), word));
}

/* The updates of a run that fall in a part's slots. */
struct picked {
    _Alignas(CACHE_LINE) uint64_t slots[RUN];
    uint32_t places[RUN]; /* in the run */
    uint64_t begin;       /* the run's first update */
    unsigned length, count;
};

PORTABLE void pick_updates(struct picked *restrict picked, const uint64_t *restrict slots,
                           uint64_t first, uint64_t count) {
    const unsigned length = picked->length;
    uint64_t taken = 0;
    for (unsigned i = 0; i < length; i++) {
        picked->places[i] = i;
        picked->slots[i] = slots[i] - first;
        taken += slots[i] - first < count;
    }
    picked->count = (unsigned)taken;
    if (taken == length)
        return;
    taken = 0;
    for (unsigned i = 0; i < length; i++) { /* a branch would be mispredicted as often as not */
        picked->places[taken] = i;
        picked->slots[taken] = slots[i] - first;
        taken += slots[i] - first < count;
    }
}

/* Most terms lie in the top two digits. */
static void prefetch_picked(const struct slots *part, const struct picked *picked) {
    int digits = part->form.window.digits;
    for (int digit = digits > 2 ? digits - 2 : 0; digit < digits; digit++)
        for (unsigned i = 0; i < picked->count; i++)
            __builtin_prefetch((char *)part->words +
                               (digit * part->count + picked->slots[i]) * part->form.word_size);
}

PORTABLE void fold_digits_as(int type, struct span values, struct slots part,
                             const struct picked *picked) {
    values.type = (uint8_t)type;
    for (unsigned i = 0; i < picked->count; i++) {
        uint64_t bits = span_element(&values, picked->begin + picked->places[i]);
        struct pieces pieces = pieces_of_value(type, bits, part.form.window);
        if (pieces.mark)
            slots_marks(&part)[picked->slots[i]] |= pieces.mark;
        for (int piece = 0; piece < MOST_PIECES; piece++, pieces_advance(&pieces))
            if (pieces_count(&pieces, part.form.window))
                add_to_digit(&part, picked->slots[i], pieces.digit, pieces_amount(&pieces));
    }
}

/* The types whose digits have loops of their own. */
#define COMMON_TYPES(X) X(F64) X(F32) X(I64) X(I32)

static void fold_digits(const struct span *values, struct slots part, const struct picked *picked) {
#define FOLD_AS(id)                                                                                \
    if (values->type == TYPE_##id) {                                                               \
        fold_digits_as(TYPE_##id, *values, part, picked);                                          \
        return;                                                                                    \
    }
    COMMON_TYPES(FOLD_AS)
    fold_digits_as(values->type, *values, part, picked);
}

#define WORD_FOLDS(X) X(FOLD_MAX) X(FOLD_OR) X(FOLD_XOR) X(FOLD_MODULO)

/* `words` are by place in the run. */
PORTABLE void combine_as(enum fold fold, unsigned word_size, struct slots part,
                         const struct picked *picked, const uint64_t *words) {
    part.form.fold = fold;
    part.form.word_size = word_size;
#pragma GCC unroll 4
    for (unsigned i = 0, count = picked->count; i < count; i++)
        add_to_word(&part, picked->slots[i], words[picked->places[i]]);
}

static void fold_words(const struct task *task, struct slots part, const struct picked *picked) {
    _Alignas(CACHE_LINE) uint64_t words[RUN];
    int op = task->recipe.op, type = value_type(task);
    if (op != OP_EXCHANGE && values_are_ready(task)) {
        words_of_values(op, &task->input, picked->begin, picked->length, words);
    } else {
        for (unsigned i = 0; i < picked->count; i++) {
            uint64_t update = picked->begin + picked->places[i];
            uint64_t given = span_element(&task->input, update);
            words[picked->places[i]] =
                op == OP_EXCHANGE ? update + 1
                                  : word_of_bits(op, type, update_value(task, update, given).bits);
        }
    }
#define COMBINE_AS(id)                                                                             \
    if (part.form.fold == (id))                                                                    \
        part.form.word_size == 4 ? combine_as(id, 4, part, picked, words)                          \
                                 : combine_as(id, 8, part, picked, words);
    WORD_FOLDS(COMBINE_AS)
}

VECTORISED static void fold_updates(struct turn *turn, void *context) {
    const struct round_of_slots *round = context;
    const struct task *task = &turn->scatter->task;
    struct slots part = round_part(round, turn->thread);
    struct chunk updates = round->copies ? turn->share : turn->chunk;
    struct findings known = {0}, *found = round->copies ? &turn->found : &known;
    _Alignas(CACHE_LINE) uint64_t room[RUN];
    struct picked picked;
    if (!turn->chunk.begin)
        memset(part.words, 0, round->pitch);
    for (picked.begin = updates.begin; picked.begin < updates.end; picked.begin += RUN) {
        picked.length = run_length(picked.begin, updates.end);
        pick_updates(&picked,
                     scatter_slots(turn->scatter, picked.begin, picked.length, room, found),
                     round_first(round, turn->thread), part.count);
        if (part.count * slot_bytes(part.form) > COPY_BYTES)
            prefetch_picked(&part, &picked);
        if (part.form.fold == FOLD_DIGITS)
            fold_digits(&task->input, part, &picked);
        else
            fold_words(task, part, &picked);
    }
}

PORTABLE void merge_words_as(unsigned size, enum fold fold, void *restrict total,
                             const void *restrict copy, struct chunk slots) {
    for (uint64_t slot = slots.begin; slot < slots.end; slot++)
        element_store(
            total, size, slot,
            fold_combine(fold, element_load(total, size, slot), element_load(copy, size, slot)));
}

VECTORISED static void merge_copy(struct slots total, struct slots copy, struct chunk slots) {
#define MERGE_AS(id)                                                                               \
    if (copy.form.fold == (id))                                                                    \
        copy.form.word_size == 4 ? merge_words_as(4, id, total.words, copy.words, slots)           \
                                 : merge_words_as(8, id, total.words, copy.words, slots);
    WORD_FOLDS(MERGE_AS)
    for (uint64_t slot = slots.begin; copy.form.fold == FOLD_DIGITS && slot < slots.end; slot++) {
        slots_marks(&total)[slot] |= slots_marks(&copy)[slot];
        for (int digit = 0; digit < copy.form.window.digits; digit++)
            add_to_digit(&total, slot, digit, ((int64_t *)copy.words)[digit * copy.count + slot]);
    }
}

PORTABLE void finish_slots_as(int type, struct turn *turn, struct slots part, uint64_t first,
                              struct chunk slots) {
    const struct task task = turn->scatter->task;
    const struct changes changes = turn->scatter->changes;
    struct finisher finisher = {0};
    for (uint64_t slot = slots.begin; slot < slots.end; slot++) {
        uint64_t element = changes_element(&changes, slot);
        if (changes.elements && slot + LOOK_AHEAD < slots.end)
            prefetch_element(&task.output, changes.elements[slot + LOOK_AHEAD]);
        if (element == NO_ELEMENT)
            continue;
        uint64_t old = element_load(task.output.address, type_size(type), element);
        struct finished result = slot_finish(&task, type, &part, slot - first, element, old);
        changes_store(&changes, type_size(type), slot, result.bits, result.remainder);
        finisher_note(&finisher, result, element);
    }
    findings_add_finisher(&turn->found, &finisher);
}

static void finish_slots(struct turn *turn, void *context) {
    const struct round_of_slots *round = context;
    const struct cpu_scatter *scatter = turn->scatter;
    struct slots part = round_part(round, round->copies ? 0 : turn->thread);
    uint64_t first = round_first(round, turn->thread);
    struct chunk slots = round->copies ? turn->share : turn->chunk;
    slots.end = at_most(first + slots.end, scatter->changes.count);
    slots.begin = at_most(first + slots.begin, slots.end);
    for (int thread = 1; round->copies && thread < scatter->threads; thread++)
        merge_copy(part, round_part(round, thread), slots);
    int type = scatter->task.output.type;
    if (part.form.fold != FOLD_DIGITS && scatter->task.recipe.op != OP_EXCHANGE &&
        !scatter->changes.elements) {
        words_apply(&scatter->task,
                    (char *)part.words + (slots.begin - first) * part.form.word_size, slots,
                    scatter->changes.values);
        return;
    }
#define FINISH_AS(id)                                                                              \
    if (type == TYPE_##id) {                                                                       \
        finish_slots_as(TYPE_##id, turn, part, first, slots);                                      \
        return;                                                                                    \
    }
    COMMON_TYPES(FINISH_AS)
    finish_slots_as(type, turn, part, first, slots);
}

PORTABLE struct extremes survey_as(int type, const void *values, struct chunk share) {
    struct extremes extremes = {0};
    for (uint64_t at = share.begin; at < share.end; at++)
        extremes_merge(&extremes, extremes_of(type, element_load(values, type_size(type), at)));
    return extremes;
}

VECTORISED static void survey(struct turn *turn, void *context) {
    const struct span *values = context;
    turn->found.extremes =
        values->memory == MEMORY_SCALAR ? extremes_of(values->type, values->bits)
        : values->type == TYPE_F64      ? survey_as(TYPE_F64, values->address, turn->share)
        : values->type == TYPE_F32      ? survey_as(TYPE_F32, values->address, turn->share)
                                        : survey_as(TYPE_BF16, values->address, turn->share);
}

/* For threads that each read every update. False if the task has failed. */
static bool check_beforehand(struct cpu_scatter *scatter) {
    if (scatter->slots)
        return true;
    if (!updates_are_plain(&scatter->task))
        scatter->slots = scatter_allocate(scatter, scatter->updates * sizeof *scatter->slots);
    return scatter_check(scatter, scatter->slots);
}

void scatter_fold(struct cpu_scatter *scatter) {
    if (values_need_survey(&scatter->task))
        scatter_in_turns(scatter, scatter->updates, survey, &scatter->task.input);
    struct slot_form form = slot_form_of(&scatter->task, scatter->findings.extremes);
    uint64_t count = scatter->changes.count, fitting = scatter_budget(scatter) / slot_bytes(form);
    struct round_of_slots round = {.slots = {NULL, count, form}};
    round.copies = scatter->threads > 1 ? count * slot_bytes(form) <= COPY_BYTES : count <= fitting;
    if (!round.copies) {
        if (!check_beforehand(scatter))
            return;
        round.slots.count = divide_up(at_most(count, fitting), scatter->threads);
    }
    round.pitch = divide_up(round.slots.count * slot_bytes(form), CACHE_LINE) * CACHE_LINE;
    round.slots.words = scatter_allocate(scatter, round.pitch * scatter->threads);
    do {
        scatter_in_turns(scatter, scatter->updates, fold_updates, &round);
        if (!round.first && !scatter_conclude(scatter))
            return;
        scatter_in_turns(scatter, round.slots.count, finish_slots, &round);
        round.first += round.slots.count * scatter->threads;
    } while (round.first < count);
}
