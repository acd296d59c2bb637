/* Adds values as f64, in one pass that also checks them. Each thread that adds has its own copy of
 * the slots.
 *
 * A run of terms goes into the slots' high parts as a plain scatter-add would put it there, and
 * vector instructions then work out what each addition rounded off. For narrow values that is
 * seldom anything. If it is, those errors go into the low parts in the same way. If these round
 * too, or a value is not finite, the task is left to fold.c.
 *
 * Both parts start as -0, and a slot that has had a term is not -0 in both. */
#include <stdatomic.h>

#include "kernels/cpu/atomic/sums.h"

enum {
    SPARE_SLOTS = 8, /* after the real ones, for updates that have none; several spare a wait */
    CACHED_SLOTS = 1 << 17,
    MOST_LONE_SLOTS = 1 << 20,
};

enum slot_part { HIGH, LOW, PARTS };

/* A part is filled when it is first needed. */
struct copy {
    bool has[PARTS];
    _Alignas(CACHE_LINE) double parts[];
};

struct copies {
    char *memory;
    uint64_t slots, pitch; /* in each part, and from one copy to the next */
    int count;
    atomic_bool gave_up;
};

static struct copy *copy_at(const struct copies *copies, int thread) {
    return (struct copy *)(copies->memory + thread * copies->pitch);
}

/* NULL if the copy has not needed it. */
static double *part_at(const struct copies *copies, int thread, enum slot_part part) {
    struct copy *copy = copy_at(copies, thread);
    return copy->has[part] ? copy->parts + part * copies->slots : NULL;
}

struct run_of_terms {
    _Alignas(CACHE_LINE) uint64_t slots[RUN];
    double terms[RUN], before[RUN];
    unsigned count;
};

PORTABLE void take_slots(struct run_of_terms *run, const uint64_t *slots, uint64_t spare) {
    const uint64_t count = run->count;
#pragma omp simd
    for (uint64_t i = 0; i < count; i++) {
        uint64_t slot = slots[i];
        run->terms[i] = slot == NO_ELEMENT ? 0 : run->terms[i];
        run->slots[i] = slot == NO_ELEMENT ? spare + i % SPARE_SLOTS : slot;
    }
}

/* Replaces the terms with their errors. True if that is all there is to do. */
PORTABLE bool add_run(struct run_of_terms *restrict run, double *restrict part, bool is_cached) {
    const unsigned count = run->count;
    for (unsigned i = 0; !is_cached && i < count; i++)
        __builtin_prefetch(&part[run->slots[i]], 1, 2);
#pragma GCC unroll 4
    for (unsigned i = 0; i < count; i++) {
        double before = part[run->slots[i]];
        part[run->slots[i]] = before + run->terms[i];
        run->before[i] = before;
    }
    uint64_t more = 0;
    for (unsigned i = 0; i < count; i++) {
        double sum = run->before[i];
        run->terms[i] = add_with_error(&sum, run->terms[i]); /* never -0 */
        more |= f64_to_bits(sum) == f64_to_bits(-0.0) ? 1 : f64_to_bits(run->terms[i]);
    }
    return !more;
}

PORTABLE double *part_to_add_to(const struct copies *copies, int thread, enum slot_part part) {
    struct copy *copy = copy_at(copies, thread);
    double *sums = copy->parts + part * copies->slots;
    for (uint64_t slot = 0, end = copy->has[part] ? 0 : copies->slots; slot < end; slot++)
        sums[slot] = -0.0;
    copy->has[part] = true;
    return sums;
}

VECTORISED static void add_share(struct turn *turn, void *context) {
    const struct cpu_scatter *scatter = turn->scatter;
    struct copies *copies = context;
    struct run_of_terms run;
    for (uint64_t begin = turn->share.begin; begin < turn->share.end && !copies->gave_up;
         begin += RUN) {
        run.count = run_length(begin, turn->share.end);
        const uint64_t *slots = scatter_slots(scatter, begin, run.count, run.slots, &turn->found);
        terms_load(&scatter->task.input, begin, run.count, run.terms);
        take_slots(&run, slots, scatter->changes.count);
        enum slot_part part = HIGH;
        while (part < PARTS && !add_run(&run, part_to_add_to(copies, turn->thread, part),
                                        copies->slots <= CACHED_SLOTS))
            part++;
        if (part == PARTS)
            copies->gave_up = true;
    }
}

static bool slot_is_empty(const struct sums *sums, unsigned i) {
    const struct copies *copies = sums->source;
    for (int thread = 0; thread < copies->count; thread++)
        for (enum slot_part part = HIGH; part < PARTS; part++) {
            const double *own = part_at(copies, thread, part);
            if (own && f64_to_bits(own[sums->slot + i]) != f64_to_bits(-0.0))
                return false;
        }
    return true;
}

static void add_slot_terms(const struct sums *sums, unsigned i, struct long_sum *into) {
    const struct copies *copies = sums->source;
    for (int thread = 0; thread < copies->count; thread++)
        for (enum slot_part part = HIGH; part < PARTS; part++) {
            const double *own = part_at(copies, thread, part);
            if (own && (part == HIGH || own[sums->slot + i] != 0)) /* high has a zero's sign */
                long_sum_add_value(into, TYPE_F64, f64_to_bits(own[sums->slot + i]));
        }
}

/* The first thread has had a share, so it has high parts. */
static void merge_copies(const struct copies *copies, struct sums *sums) {
    memcpy(sums->high, part_at(copies, 0, HIGH) + sums->slot, padded(sums->count) * sizeof(double));
    sums_begin(sums);
    for (int thread = 0; thread < copies->count; thread++) {
        const double *high = part_at(copies, thread, HIGH), *low = part_at(copies, thread, LOW);
        if (thread && high)
            sums_add(sums, high + sums->slot);
        if (low)
            sums_add_low(sums, low + sums->slot);
    }
}

static void finish_share(struct turn *turn, void *context) {
    const uint64_t *elements = turn->scatter->changes.elements;
    struct finisher finisher = {0};
    struct sums sums;
    sums.is_empty = slot_is_empty;
    sums.add_terms = add_slot_terms;
    sums.source = context;
    for (sums.slot = turn->share.begin; sums.slot < turn->share.end; sums.slot += RUN) {
        sums.count = run_length(sums.slot, turn->share.end);
        sums.element = sums.slot;
        sums.elements = elements ? elements + sums.slot : NULL;
        merge_copies(context, &sums);
        sums_finish(turn->scatter, &sums, &finisher);
    }
    findings_add_finisher(&turn->found, &finisher);
}

static bool suits_doubles(const struct task *task) {
    return fold_of(task) == FOLD_DIGITS &&
           (task->recipe.round == ROUND_NEAREST || !type_is_float(task->output.type));
}

/* False if the sums do not fit. */
static bool add_updates(struct cpu_scatter *scatter, struct copies *copies) {
    struct findings before = scatter->findings;
    int threads = scatter->threads;
    for (int thread = 0; thread < copies->count; thread++)
        *copy_at(copies, thread) = (struct copy){0};
    scatter->threads = copies->count;
    scatter_in_turns(scatter, scatter->updates, add_share, copies);
    scatter->threads = threads;
    if (copies->gave_up)
        scatter->findings = before;
    return !copies->gave_up;
}

/* A further copy needs half as many updates as slots to pay for itself, and room in a quarter of
 * the budget. If that leaves most threads idle while the rest wait for memory, fold.c is quicker,
 * and the answer is 0. */
static int copies_worth_making(const struct cpu_scatter *scatter, const struct copies *copies) {
    uint64_t threads = (uint64_t)scatter->threads, room = scatter_budget(scatter) / copies->pitch;
    uint64_t count = at_most(threads, 1 + at_most(2 * scatter->updates / copies->slots, room / 4));
    return !room || (4 * count < threads && copies->slots > MOST_LONE_SLOTS) ? 0 : (int)count;
}

bool scatter_add_doubles(struct cpu_scatter *scatter) {
    if (!suits_doubles(&scatter->task))
        return false;
    struct copies copies = {0};
    copies.slots = padded(scatter->changes.count + SPARE_SLOTS);
    copies.pitch = sizeof(struct copy) + PARTS * copies.slots * sizeof(double);
    copies.count = copies_worth_making(scatter, &copies);
    if (!copies.count)
        return false;
    char *memory = scatter_allocate(scatter, copies.count * copies.pitch + CACHE_LINE);
    if (!memory)
        return true;
    copies.memory = memory + -(uintptr_t)memory % CACHE_LINE;
    bool fit = add_updates(scatter, &copies);
    if (fit && scatter_conclude(scatter))
        scatter_in_turns(scatter, scatter->changes.count, finish_share, &copies);
    scatter_free_last(scatter);
    return fit;
}
