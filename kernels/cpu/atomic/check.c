/* The first steps of an atomic task on the CPU: checks its updates, and gives each a slot. */
#include <stdatomic.h>

#include "kernels/cpu/atomic/atomic.h"
#include "kernels/cpu/vector.h"

PORTABLE void widen_as(unsigned size, int type, const void *restrict integers, unsigned count,
                       uint64_t *restrict wide) {
    for (unsigned i = 0; i < count; i++) {
        uint64_t bits = element_load(integers, size, i);
        wide[i] = size == sizeof bits ? bits : index_row(type, bits);
    }
}

VECTORISED static uint64_t widen(int type, const void *integers, unsigned count, uint64_t *wide) {
    unsigned size = type_size(type);
    size == 8   ? widen_as(8, type, integers, count, wide)
    : size == 4 ? widen_as(4, type, integers, count, wide)
    : size == 2 ? widen_as(2, type, integers, count, wide)
                : widen_as(1, type, integers, count, wide);

    /* The client may change an index, so the compiler must not check one reading and use another.
     */
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t greatest = 0;
    for (unsigned i = 0; i < count; i++)
        greatest = wide[i] > greatest ? wide[i] : greatest;
    return greatest;
}

uint64_t integers_widen(int type, const void *integers, unsigned count, uint64_t *wide) {
    return widen(type, integers, count, wide);
}

/* The elements of a run that starts at `column` of the first row. */
static void spell_out_rows(const uint64_t *rows, unsigned picks, uint64_t width, uint64_t column,
                           unsigned count, uint64_t *elements) {
    for (unsigned pick = 0, i = 0; pick < picks; pick++, column = 0)
        for (uint64_t row = rows[pick]; column < width && i < count; column++)
            elements[i++] = row == NO_ELEMENT ? NO_ELEMENT : row * width + column;
}

/* The usual case, in vector instructions. False unless it can tell that the run has no fault. */
static bool read_quickly(const struct cpu_scatter *scatter, uint64_t begin, unsigned count,
                         uint64_t *elements, struct tallies *tallies) {
    const struct task *task = &scatter->task;
    if (!values_are_ready(task) || values_may_be_skipped(task))
        return false;
    uint64_t width = row_width(&task->recipe), first = begin / width, column = begin % width;
    unsigned picks = (unsigned)divide_up(column + count, width);
    uint64_t room[RUN], *rows = width > 1 ? room : elements;
    if (scatter->binning.rank) {
        tallies->left_out += bin_points(&scatter->binning, &task->index, first, picks, rows);
        tallies->left_out -= column && rows[0] == NO_ELEMENT; /* the run before counts it */
    } else {
        uint64_t last = integers_widen(task->index.type, span_at(&task->index, first), picks, rows);
        if ((unsigned __int128)last * width >= task->output.count)
            return false;
    }
    if (width > 1)
        spell_out_rows(rows, picks, width, column, count, elements);
    return true;
}

static void read_singly(const struct task *restrict task, const struct binning *binning,
                        uint64_t begin, unsigned count, uint64_t *restrict elements,
                        struct findings *restrict found) {
    uint64_t width = row_width(&task->recipe);
    uint64_t pick = begin / width, column = begin % width, row_start = 0;
    struct checker checker = {found->tallies, found->faults[FAULT_INDEX],
                              found->faults[FAULT_VALUE]};
    for (unsigned i = 0; i < count; i++) {
        if (!column || !i)
            row_start = pick_read(task, binning, pick++, !column, &checker);
        uint64_t given = span_element(&task->input, begin + i);
        elements[i] = update_in_row(task, row_start, column, begin + i, given, &checker).element;
        column = column + 1 < width ? column + 1 : 0;
    }
    found->tallies = checker.tallies;
    found->faults[FAULT_INDEX] = checker.bad_indices;
    found->faults[FAULT_VALUE] = checker.bad_values;
}

/* Checks a run of updates, and gives each one's element, or NO_ELEMENT. */
static void read_run(const struct cpu_scatter *scatter, uint64_t begin, unsigned count,
                     uint64_t *elements, struct findings *found) {
    if (!read_quickly(scatter, begin, count, elements, &found->tallies))
        read_singly(&scatter->task, &scatter->binning, begin, count, elements, found);
}

const uint64_t *scatter_slots(const struct cpu_scatter *scatter, uint64_t begin, unsigned count,
                              uint64_t *room, struct findings *found) {
    if (scatter->slots)
        return scatter->slots + begin;
    read_run(scatter, begin, count, room, found);
    return room;
}

static void check_share(struct turn *turn, void *context) {
    uint64_t *elements = context, room[RUN];
    for (uint64_t begin = turn->share.begin; begin < turn->share.end; begin += RUN)
        read_run(turn->scatter, begin, run_length(begin, turn->share.end),
                 elements ? elements + begin : room, &turn->found);
}

bool scatter_check(struct cpu_scatter *scatter, uint64_t *elements) {
    scatter_in_turns(scatter, scatter->updates, check_share, elements);
    return scatter_conclude(scatter);
}

/* The slot of an update's element. A place in the table holds an update's number plus one. */
static uint64_t claim(atomic_uint_fast64_t *table, uint64_t size, bool is_shared,
                      uint64_t *elements, uint64_t update) {
    uint64_t element = elements[update];
    if (element == NO_ELEMENT)
        return NO_ELEMENT;
    for (uint64_t place = hashed_place(element, size);; place = place + 1 < size ? place + 1 : 0) {
        uint_fast64_t owner = atomic_load_explicit(&table[place], memory_order_relaxed);
        if (!owner && !is_shared) {
            atomic_store_explicit(&table[place], update + 1, memory_order_relaxed);
            return update;
        }
        if (!owner && atomic_compare_exchange_strong(&table[place], &owner, update + 1))
            return update;
        if (elements[owner - 1] == element) {
            elements[update] = NO_ELEMENT;
            return owner - 1;
        }
    }
}

static void claim_share(struct turn *turn, void *context) {
    const struct cpu_scatter *scatter = turn->scatter;
    atomic_uint_fast64_t *table = context;
    uint64_t size = 2 * scatter->updates, *elements = scatter->changes.elements;
    for (uint64_t update = turn->share.begin; update < turn->share.end; update++) {
        if (update + LOOK_AHEAD < turn->share.end)
            __builtin_prefetch(&table[hashed_place(elements[update + LOOK_AHEAD], size)]);
        scatter->slots[update] = claim(table, size, scatter->threads > 1, elements, update);
    }
}

bool scatter_claim(struct cpu_scatter *scatter) {
    scatter->slots = scatter_allocate(scatter, scatter->updates * sizeof *scatter->slots);
    void *table =
        scatter_allocate_zeros(scatter, 2 * scatter->updates * sizeof(atomic_uint_fast64_t));
    bool claimed = scatter_in_turns(scatter, scatter->updates, claim_share, table);
    scatter_free_last(scatter);
    return claimed;
}
