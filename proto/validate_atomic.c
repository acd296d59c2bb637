#include <math.h>
#include <string.h>

#include "proto/bin.h"
#include "proto/validate_kind.h"

/* Each takes scratch memory, and no operand that counts against a limit bounds their number. */
static const uint64_t MAX_REPEATED_UPDATES = 1 << 26;

/* Inline data may be unaligned. */
static double aux_number(const struct job *job, uint64_t at) {
    double number;
    memcpy(&number, (const char *)job->operands[ROLE_AUX].data + at * sizeof number, sizeof number);
    return number;
}

/* Moves `*next` past the edges of an uneven axis. */
static bool check_edges(const struct job *job, uint64_t axis, uint64_t bins, uint64_t *next,
                        struct failure *failure) {
    uint64_t first = *next;
    *next += bins + 1;
    if (*next > job->operands[ROLE_AUX].count)
        return INVALID("axis %" PRIu64 " needs a finite range, or %" PRIu64 " edges", axis,
                       bins + 1);
    double lowest = aux_number(job, first), last = lowest;
    for (uint64_t i = 1; i <= bins; i++) {
        double edge = aux_number(job, first + i);
        if (!(last <= edge))
            return INVALID("the edges of axis %" PRIu64 " must rise, and edge %" PRIu64
                           " is %g after %g",
                           axis, i, edge, last);
        last = edge;
    }
    return lowest < last ||
           INVALID("the edges of axis %" PRIu64 " must rise, and all are equal", axis);
}

static bool check_bins(const struct job *job, uint64_t *points, struct failure *failure) {
    const struct operand *axes = &job->operands[ROLE_AUX];
    const struct operand *coordinates = &job->operands[ROLE_INDEX];
    uint64_t rank = bin_rank(&job->recipe, axes->count);
    if (job->recipe.op == OP_CAS || job->operands[ROLE_FETCH].place != PLACE_NONE)
        return INVALID("a binning job cannot fetch: a point that is left out has no old value");
    if (axes->place != PLACE_INLINE || axes->type != TYPE_F64 || !rank || rank > MAX_BIN_AXES ||
        axes->count < 3 * rank)
        return INVALID("binning takes 1 to %d axes, inline, each as three f64: low, high, bins",
                       MAX_BIN_AXES);
    if (axes->count > INLINE_LIMIT / sizeof(double))
        return fail(failure, STATUS_LIMIT,
                    "the axes and their edges take %" PRIu64 " numbers, and %zu is the most; use "
                    "fewer edges, or a range",
                    axes->count, INLINE_LIMIT / sizeof(double));
    if (coordinates->count % rank)
        return INVALID("%" PRIu64 " coordinates do not make whole points of %" PRIu64 " axes",
                       coordinates->count, rank);
    uint64_t elements = row_width(&job->recipe);
    uint64_t numbers = 3 * rank;
    for (uint64_t i = 0; i < rank; i++) {
        struct bin_axis axis;
        memcpy(&axis, (const char *)axes->data + i * sizeof axis, sizeof axis);
        if (!axis_is_uneven(axis) && (!(axis.low < axis.high) || !isfinite(axis.high - axis.low)))
            return INVALID("the range of axis %" PRIu64 " must be finite and rising", i);
        if (!(axis.bins >= 1 && axis.bins <= 0x1p52) || axis.bins != floor(axis.bins))
            return INVALID("axis %" PRIu64 " needs a whole number of bins, 1 or more", i);
        if (axis_is_uneven(axis) && !check_edges(job, i, (uint64_t)axis.bins, &numbers, failure))
            return false;
        elements = times(elements, (uint64_t)axis.bins + (job->recipe.flags & FLAG_FLOW ? 2 : 0));
    }
    *points = coordinates->count / rank;
    return check_count(job, ROLE_AUX, numbers, failure) &&
           check_count(job, ROLE_OUTPUT, elements, failure);
}

static bool check_indices(const struct job *job, struct failure *failure) {
    int type = job->operands[ROLE_INDEX].type;
    uint64_t elements = job->operands[ROLE_OUTPUT].count;
    if (type_is_float(type) || type == TYPE_BOOL)
        return INVALID("indices are integers, not %s", type_name(type));
    if (job->recipe.flags & FLAG_FLOW || job->recipe.length)
        return INVALID("only a binning job takes the flag flow, or a length");
    return !job->recipe.inner || elements % job->recipe.inner == 0 ||
           INVALID("the target's %" PRIu64 " elements do not make whole rows of %" PRIu64, elements,
                   job->recipe.inner);
}

/* cas compares bits, so a scalar of another type must have an exact twin in the target's. */
static bool check_expected(struct job *job, uint64_t updates, struct failure *failure) {
    struct operand *expected = &job->operands[ROLE_AUX];
    int target = job->operands[ROLE_OUTPUT].type;
    if (job->recipe.op != OP_CAS)
        return expected->place == PLACE_NONE || INVALID("only cas takes expected values");
    if (expected->place == PLACE_NONE || job->operands[ROLE_FETCH].place == PLACE_NONE)
        return INVALID("cas needs the expected values, and a fetch array for the old ones");
    if (expected->place == PLACE_SCALAR && expected->type != target) {
        struct number number = number_decode(expected->type, expected->bits);
        struct rounded down =
            number_encode(target, number, (struct rounding){ROUND_DOWN, OVERFLOW_ERROR, 0});
        struct rounded up =
            number_encode(target, number, (struct rounding){ROUND_UP, OVERFLOW_ERROR, 0});
        if (down.event != EVENT_NONE || up.event != EVENT_NONE || down.bits != up.bits)
            return INVALID("%s cannot hold the expected value exactly", type_name(target));
        expected->type = (uint8_t)target;
        expected->bits = down.bits;
    }
    return check_type(job, ROLE_AUX, target, failure) &&
           check_count(job, ROLE_AUX, updates, failure);
}

bool validate_atomic(struct job *job, struct failure *failure) {
    int op = job->recipe.op;
    int target = job->operands[ROLE_OUTPUT].type;
    uint64_t picks = job->operands[ROLE_INDEX].count;
    bool binned = job->recipe.flags & FLAG_BIN;
    bool bitwise = op == OP_AND || op == OP_OR || op == OP_XOR;
    if ((bitwise && type_is_float(target)) || (op == OP_ADD && target == TYPE_BOOL))
        return INVALID("atomic %s does not apply to %s", op_name(op), type_name(target));
    if (binned ? !check_bins(job, &picks, failure) : !check_indices(job, failure))
        return false;
    if (job->recipe.flags & FLAG_SKIP_NAN && job->operands[ROLE_FETCH].place != PLACE_NONE)
        return INVALID(
            "a job that skips NaNs cannot fetch: a value that is left out has no old one");
    uint64_t updates = times(picks, row_width(&job->recipe));
    if (job->operands[ROLE_INPUT].place == PLACE_SCALAR && updates > picks &&
        updates > MAX_REPEATED_UPDATES)
        return fail(failure, STATUS_LIMIT,
                    "one value stands for at most 2^26 elements of rows; send fewer rows in a job");
    return (binned || check_expected(job, updates, failure)) &&
           check_count(job, ROLE_INPUT, updates, failure) &&
           check_type(job, ROLE_FETCH, target, failure) &&
           check_count(job, ROLE_FETCH, updates, failure);
}
