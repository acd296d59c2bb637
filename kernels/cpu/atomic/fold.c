/* Folds an atomic task's updates into slots, and works out the new values. Threads share no slot.
 * Where slots are few, each thread has a copy of them all and a share of the updates. Otherwise
 * each has a range of the slots and picks its updates from all of them, in as many rounds as keep
 * the scratch in proportion to the task. */
#include <string.h>

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/float_modes.h"
#include "kernels/cpu/vector.h"

enum {
    COPY_BYTES = 2 << 20,
    LEAST_SCRATCH_BYTES = 64 << 20,
    SCRATCH_BYTES_PER_UPDATE = 32,
    MOST_PICKED = 256,
};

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

/* The updates that fall in a part's slots. */
struct picked {
    unsigned count;
    uint64_t updates[MOST_PICKED], slots[MOST_PICKED];
};

/* Without a branch, which would be mispredicted as often as not. */
static void pick_updates(struct picked *picked, struct span listed, uint64_t begin, uint64_t end,
                         uint64_t first, uint64_t count) {
    unsigned taken = 0;
    for (uint64_t update = begin; update < end; update++) {
        uint64_t slot = listed_slot(listed.type, span_element(&listed, update)) - first;
        picked->updates[taken] = update;
        picked->slots[taken] = slot;
        taken += slot < count;
    }
    picked->count = taken;
}

/* Most terms lie in the top two digits. */
static void prefetch_picked(const struct slots *part, const struct picked *picked) {
    int digits = part->form.window.digits;
    for (int digit = digits > 2 ? digits - 2 : 0; digit < digits; digit++)
        for (unsigned i = 0; i < picked->count; i++)
            __builtin_prefetch((char *)part->words +
                               (digit * part->count + picked->slots[i]) * part->form.word_size);
}

PORTABLE void fold_digits(int type, struct span values, struct slots part,
                          const struct picked *picked) {
    values.type = (uint8_t)type;
    for (unsigned i = 0; i < picked->count; i++) {
        struct pieces pieces =
            pieces_of_value(type, span_element(&values, picked->updates[i]), part.form.window);
        if (pieces.mark)
            slots_marks(&part)[picked->slots[i]] |= pieces.mark;
        for (int piece = 0; piece < MOST_PIECES; piece++, pieces_advance(&pieces))
            if (pieces_count(&pieces, part.form.window))
                add_to_digit(&part, picked->slots[i], pieces.digit, pieces_amount(&pieces));
    }
}

PORTABLE void fold_words(int type, const struct task *task, struct slots part,
                         const struct picked *picked) {
    const struct span values = task->input;
    int op = task->recipe.op;
    bool ready = values_are_ready(task);
    for (unsigned i = 0; i < picked->count; i++) {
        uint64_t update = picked->updates[i];
        uint64_t bits = span_element(&values, update);
        bits = ready ? bits : update_value(task, update, bits).bits;
        add_to_word(&part, picked->slots[i],
                    op == OP_EXCHANGE ? update + 1 : word_of_bits(op, type, bits));
    }
}

PORTABLE void fold_picked_as(int type, const struct task *task, struct slots part,
                             const struct picked *picked) {
    if (part.form.fold == FOLD_DIGITS)
        fold_digits(type, task->input, part, picked);
    else
        fold_words(type, task, part, picked);
}

/* The types that have loops of their own. */
#define COMMON_TYPES(X) X(F64) X(F32) X(I64) X(I32)

static void fold_picked(const struct task *task, struct slots part, const struct picked *picked) {
    int type = value_type(task);
#define FOLD_AS(id)                                                                                \
    if (type == TYPE_##id) {                                                                       \
        fold_picked_as(TYPE_##id, task, part, picked);                                             \
        return;                                                                                    \
    }
    COMMON_TYPES(FOLD_AS)
    fold_picked_as(type, task, part, picked);
}

static void fold_updates(const struct cpu_scatter *scatter, struct slots part, uint64_t first,
                         uint64_t begin, uint64_t end) {
    struct picked picked;
    for (; begin < end; begin += MOST_PICKED) {
        pick_updates(&picked, scatter->slots, begin, at_most(begin + MOST_PICKED, end), first,
                     part.count);
        if (part.count * slot_bytes(part.form) > COPY_BYTES)
            prefetch_picked(&part, &picked);
        fold_picked(&scatter->task, part, &picked);
    }
}

static void fold_chunk(const struct cpu_scatter *scatter, const struct round_of_slots *round,
                       uint64_t begin, uint64_t end) {
    uint64_t share = divide_up(end - begin, scatter->threads);
#pragma omp parallel for num_threads(scatter->threads) if (scatter->threads > 1)
    for (int thread = 0; thread < scatter->threads; thread++) {
        USE_DEFAULT_FLOAT_MODES;
        struct slots part = round_part(round, thread);
        if (round->copies)
            fold_updates(scatter, part, 0, begin + thread * share,
                         at_most(begin + (thread + 1) * share, end));
        else
            fold_updates(scatter, part, round->first + thread * part.count, begin, end);
    }
}

static void merge_copies(const struct round_of_slots *round, int threads, uint64_t slot) {
    const struct slots *total = &round->slots;
    for (int thread = 1; thread < threads; thread++) {
        struct slots copy = round_part(round, thread);
        if (copy.form.fold != FOLD_DIGITS) {
            add_to_word(total, slot, element_load(copy.words, copy.form.word_size, slot));
            continue;
        }
        slots_marks(total)[slot] |= slots_marks(&copy)[slot];
        for (int digit = 0; digit < copy.form.window.digits; digit++)
            add_to_digit(total, slot, digit, ((int64_t *)copy.words)[digit * copy.count + slot]);
    }
}

PORTABLE void finish_slots_as(int type, struct cpu_scatter *scatter, struct slots part,
                              uint64_t first, uint64_t begin, uint64_t end) {
    const struct task task = scatter->task;
    const struct changes changes = scatter->changes;
    struct finisher finisher = {0};
    for (uint64_t slot = begin; slot < end; slot++) {
        uint64_t element = changes_element(&changes, slot);
        if (changes.elements && slot + LOOK_AHEAD < end)
            prefetch_element(&task.output, changes.elements[slot + LOOK_AHEAD]);
        if (element == NO_ELEMENT)
            continue;
        uint64_t old = element_load(task.output.address, type_size(type), element);
        struct finished result = slot_finish(&task, type, &part, slot - first, element, old);
        changes_store(&changes, type_size(type), slot, result.bits, result.remainder);
        finisher_note(&finisher, result, element);
    }
    findings_merge_finisher(&scatter->findings, &finisher);
}

/* Slots `begin` to `end` of a part that starts at slot `first`. */
static void finish_slots(struct cpu_scatter *scatter, struct slots part, uint64_t first,
                         uint64_t begin, uint64_t end) {
    int type = scatter->task.output.type;
    end = at_most(end, scatter->changes.count);
#define FINISH_AS(id)                                                                              \
    if (type == TYPE_##id) {                                                                       \
        finish_slots_as(TYPE_##id, scatter, part, first, begin, end);                              \
        return;                                                                                    \
    }
    COMMON_TYPES(FINISH_AS)
    finish_slots_as(type, scatter, part, first, begin, end);
}

/* Finishes the slots from `begin` to `end` of each part. */
static void finish_chunk(struct cpu_scatter *scatter, const struct round_of_slots *round,
                         uint64_t begin, uint64_t end) {
    uint64_t share = divide_up(end - begin, scatter->threads);
#pragma omp parallel for num_threads(scatter->threads) if (scatter->threads > 1)
    for (int thread = 0; thread < scatter->threads; thread++) {
        USE_DEFAULT_FLOAT_MODES;
        if (round->copies) {
            uint64_t from = begin + thread * share;
            uint64_t to = at_most(from + share, end);
            for (uint64_t slot = from; slot < to; slot++)
                merge_copies(round, scatter->threads, slot);
            finish_slots(scatter, round->slots, 0, from, to);
        } else {
            uint64_t first = round->first + thread * round->slots.count;
            finish_slots(scatter, round_part(round, thread), first, first + begin, first + end);
        }
    }
}

static void run_round(struct cpu_scatter *scatter, const struct round_of_slots *round) {
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, scatter->updates, &chunk);)
        fold_chunk(scatter, round, chunk.begin, chunk.end);
    for (struct chunk chunk = {0}; scatter_next_chunk(scatter, round->slots.count, &chunk);)
        finish_chunk(scatter, round, chunk.begin, chunk.end);
}

void scatter_fold(struct cpu_scatter *scatter) {
    struct slot_form form = slot_form_of(&scatter->task, scatter->findings.extremes);
    uint64_t count = scatter->changes.count;
    uint64_t budget = LEAST_SCRATCH_BYTES + SCRATCH_BYTES_PER_UPDATE * scatter->updates;
    struct round_of_slots round = {.slots = {NULL, count, form}};
    round.copies = count * slot_bytes(form) <= COPY_BYTES;
    if (!round.copies)
        round.slots.count = divide_up(at_most(count, budget / slot_bytes(form)), scatter->threads);
    round.pitch = divide_up(round.slots.count * slot_bytes(form), CACHE_LINE) * CACHE_LINE;
    round.slots.words = scatter_allocate(scatter, round.pitch * scatter->threads);
    while (round.first < count && scatter->outcome->status == STATUS_OK) {
        if (round.first)
            memset(round.slots.words, 0, round.pitch * scatter->threads);
        run_round(scatter, &round);
        round.first += round.slots.count * scatter->threads;
    }
}
