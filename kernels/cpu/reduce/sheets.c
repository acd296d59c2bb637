/* The quickest way through sums, squares and products of floats. Values are laid out as a sheet,
 * and a survey finds the bits that they span. That tells how many levels of f64 sum a lane exactly,
 * and only those sums reach the limbs. */
#include "kernels/cpu/reduce/lanes.h"
#include "kernels/cpu/reduce/reduce.h"
#include "kernels/element/fill.h"
#include "kernels/element/reduce/strip.h"

/* The bits of a term that a level takes. An anchor needs one to keep the sum in its binade. */
enum { LAST_LEVEL_BITS = 53 - ROW_BITS, ANCHORED_LEVEL_BITS = LAST_LEVEL_BITS - 1 };

/* Within this, products of f64 and their errors neither overflow nor underflow. */
enum { FARTHEST_EXPONENT = 480 };

/* Multiples of 2^finest that are at most 2^ceiling in magnitude. */
struct bit_range {
    int finest, ceiling;
};

/* Of the first `lanes` lanes, lane k belongs to output k % outputs. The rest are read in vain. */
struct owners {
    struct accumulator *accumulators;
    unsigned outputs, lanes;
};

/* Which of an accumulator's numbers a sum goes to, and times what. */
struct destination {
    bool squares;
    int factor;
};

static const struct destination SUM = {false, 1}, SQUARES = {true, 1};

static int levels_for(struct bit_range range) {
    int beyond_last = range.ceiling - range.finest - LAST_LEVEL_BITS;
    return 1 + (GREATER(beyond_last, 0) + ANCHORED_LEVEL_BITS - 1) / ANCHORED_LEVEL_BITS;
}

/* Of f64, that of the nearest f64 to the products. */
static struct bit_range range_of_products(int type, struct bit_range a, struct bit_range b) {
    return (struct bit_range){a.finest + b.finest + (type == TYPE_F64 ? 52 : 0),
                              a.ceiling + b.ceiling};
}

/* False if the values are not all finite, or lie too far out. */
static bool survey(const struct sheet *sheet, double *sums, struct bit_range *range) {
    int type = sheet->type;
    struct magnitudes found = survey_lanes(sheet, sums);
    if (!found.greatest) /* any range holds zeros */
        found.greatest = found.least = type_max_bits(type) / 2;
    *range =
        (struct bit_range){value_exponent(type, found.least), value_ceiling(type, found.greatest)};
    return found.greatest <= type_max_bits(type) && range->finest > -FARTHEST_EXPONENT &&
           range->ceiling < FARTHEST_EXPONENT;
}

/* The sums are multiples of 2^grid, of at most 53 bits. If the client has changed the values since
 * their survey they may be anything, so the units must be free to wrap. */
VECTORISED static void deposit(const struct owners *owners, struct destination to,
                               const double *sums, int grid) {
    double scale = to.factor * f64_power_of_two(-grid);
    uint64_t units[LANES], all = 0;
    EXACT_SUMS(all)
    for (unsigned k = 0; k < LANES; k++)
        all += units[k] = (uint64_t)(int64_t)(sums[k] * scale);
    if (owners->outputs == 1 && owners->lanes == LANES)
        units[0] = all;
    else
        for (unsigned k = owners->lanes; k-- > owners->outputs;)
            units[k - owners->outputs] += units[k];
    for (unsigned k = 0; k < owners->outputs; k++) {
        const struct totals *totals = &owners->accumulators[k].totals;
        limbs_add(to.squares ? totals->squares : totals->sum, (int64_t)units[k], 64, grid);
    }
}

/* A lane's sum, or its last level, is -0 only if all its values are. */
static void note_sightings(const struct owners *owners, const double *sums) {
    for (unsigned output = 0; output < owners->outputs; output++) {
        uint64_t *sightings = &owners->accumulators[output].census.sightings;
        for (unsigned k = output; k < owners->lanes && !(*sightings & SAW_FINITE);
             k += owners->outputs)
            *sightings |= f64_to_bits(sums[k]) != f64_to_bits(-0.0) ? SAW_FINITE : 0;
    }
}

/* For terms that need at most MOST_LEVELS. */
static void add_terms(const struct owners *owners, struct destination to, enum term term,
                      const struct sheet *a, const struct sheet *b, struct bit_range range) {
    struct levels levels;
    int grids[MOST_LEVELS], last = GREATER(levels_for(range) - 1, 1);
    levels.count = last + 1;
    for (int level = 0; level < last; level++) {
        grids[level] = range.ceiling - (level + 1) * ANCHORED_LEVEL_BITS + 1;
        levels.anchors[level] = 1.5 * f64_power_of_two(grids[level] + 52);
    }
    grids[last] = range.finest;
    sum_lanes(term, a, b, &levels);
    for (int level = 0; level <= last; level++)
        deposit(owners, to, levels.sums[level], grids[level]);
    if (term == TERM_VALUE)
        note_sightings(owners, levels.sums[last]);
}

/* The errors of f64's products span no more bits than their nearest f64 do. */
static void add_products(const struct owners *owners, struct destination to, const struct sheet *a,
                         struct bit_range of_a, const struct sheet *b, struct bit_range of_b) {
    struct bit_range range = range_of_products(a->type, of_a, of_b);
    add_terms(owners, to, a == b ? TERM_SQUARE : TERM_PRODUCT, a, b, range);
    if (a->type == TYPE_F64)
        add_terms(owners, to, TERM_PRODUCT_ERROR, a, b,
                  (struct bit_range){range.finest - 52, range.ceiling - 53});
}

static bool products_fit(int type, struct bit_range a, struct bit_range b) {
    return levels_for(range_of_products(type, a, b)) <= MOST_LEVELS;
}

/* False, with nothing added, if the sheet does not suit. */
static bool add_values(const struct owners *owners, const struct sheet *sheet, bool with_squares) {
    double sums[LANES];
    struct bit_range range;
    if (!survey(sheet, sums, &range) || levels_for(range) > MOST_LEVELS ||
        (with_squares && !products_fit(sheet->type, range, range)))
        return false;
    if (levels_for(range) == 1) { /* which f64 never is */
        deposit(owners, SUM, sums, range.finest);
        note_sightings(owners, sums);
    } else {
        add_terms(owners, SUM, TERM_VALUE, sheet, sheet, range);
    }
    if (with_squares)
        add_products(owners, SQUARES, sheet, range, sheet, range);
    return true;
}

/* Likewise. Where a difference is too long to square, the square is multiplied out. */
static bool add_pairs(const struct owners *owners, const struct sheet *a, const struct sheet *b,
                      bool dot) {
    struct bit_range of_a, of_b;
    if (!survey(a, NULL, &of_a) || !survey(b, NULL, &of_b) || !products_fit(a->type, of_a, of_b))
        return false;
    struct bit_range squared_differences = {2 * LESSER(of_a.finest, of_b.finest),
                                            2 * (GREATER(of_a.ceiling, of_b.ceiling) + 1)};
    if (dot) {
        add_products(owners, SQUARES, a, of_a, b, of_b);
    } else if (levels_for(squared_differences) <= 2) {
        add_terms(owners, SQUARES, TERM_SQUARED_DIFFERENCE, a, b, squared_differences);
    } else if (products_fit(a->type, of_a, of_a) && products_fit(a->type, of_b, of_b)) {
        add_products(owners, SQUARES, a, of_a, a, of_a);
        add_products(owners, SQUARES, b, of_b, b, of_b);
        add_products(owners, (struct destination){true, -2}, a, of_a, b, of_b);
    } else {
        return false;
    }
    return true;
}

/* The sheet of the `extent` elements from `at` on, whose rows begin `stride` apart. */
static void lay_out(struct sheet *sheet, const struct span *span, uint64_t at, uint64_t extent,
                    uint64_t stride) {
    unsigned size = type_size(span->type);
    sheet->type = span->type;
    sheet->first = (const char *)span->address + at * size;
    sheet->row_bytes = stride * size;
    sheet->rows = sheet->rows_in_place = (unsigned)divide_up(extent, stride);
    while (sheet->rows_in_place && (sheet->rows_in_place - 1) * stride + LANES > extent)
        sheet->rows_in_place--;
    if (sheet->rows_in_place == sheet->rows)
        return;
    uint64_t padding = fill_pattern(filler_for_sums(span->type), span->type);
    for (unsigned byte = 0; byte < 2 * LANES * size; byte += sizeof padding)
        memcpy(sheet->end + byte, &padding, sizeof padding);
    uint64_t in_place = sheet->rows_in_place * stride;
    memcpy(sheet->end, sheet->first + in_place * size, (extent - in_place) * size);
}

bool suits_sheets(const struct task *task) {
    int op = task->recipe.op, type = task->input.type;
#define AS_TEST(id) type == TYPE_##id ||
    return (SHEET_TYPES(AS_TEST) false) && !op_seeks_extreme(op) && op != OP_STATS &&
           !(task->recipe.flags & FLAG_FROM_STATES) &&
           (!op_takes_pairs(op) || task->aux.type == type);
}

uint64_t accumulate_sheets(struct accumulator *accumulators, unsigned outputs,
                           const struct task *task, uint64_t at, uint64_t count) {
    int op = task->recipe.op;
    uint64_t inner = task->recipe.inner, done = 0;
    /* Where the outputs are all there are, a row holds as many steps along the axis as fit. */
    unsigned steps_in_row = outputs == inner ? LANES / outputs : 1;
    struct owners owners = {accumulators, outputs, steps_in_row * outputs};
    while (done < count) {
        uint64_t steps = at_most(count - done, ROWS * steps_in_row);
        uint64_t first = at + done * inner, extent = (steps - 1) * inner + outputs;
        struct sheet a, b;
        lay_out(&a, &task->input, first, extent, steps_in_row * inner);
        if (op_takes_pairs(op))
            lay_out(&b, &task->aux, first, extent, steps_in_row * inner);
        if (!(op_takes_pairs(op) ? add_pairs(&owners, &a, &b, op == OP_DOT)
                                 : add_values(&owners, &a, op_needs_squares(op))))
            break;
        done += steps;
    }
    for (unsigned k = 0; k < outputs; k++)
        accumulators[k].census.count += done;
    return done;
}
