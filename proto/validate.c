#include "proto/validate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/bin.h"
#include "proto/names.h"
#include "proto/number.h"
#include "proto/state.h"

#define INVALID(...) fail(failure, STATUS_INVALID, __VA_ARGS__)

static const uint64_t MAX_ELEMENTS = 1ULL << 58;

/* Each takes scratch memory, and no operand that counts against a limit bounds their number. */
static const uint64_t MAX_REPEATED_UPDATES = 1 << 26;

/* The places that an operand may have. */
enum {
    ABSENT = 1 << PLACE_NONE,
    SCALAR = 1 << PLACE_SCALAR,
    ARRAY = 1 << PLACE_INLINE | 1 << PLACE_BUFFER,
};

static const struct {
    unsigned flags;
    uint8_t places[ROLE_END];
} KIND_RULES[KIND_END] = {
    [KIND_CONVERT] = {0, {ARRAY, ARRAY, ABSENT, ABSENT, ABSENT}},
    [KIND_FILL] = {FLAG_BITS, {SCALAR, ARRAY, ABSENT, ABSENT, ABSENT}},
    [KIND_REDUCE] = {FLAG_SKIP_NAN | FLAG_TO_STATE | FLAG_FROM_STATES,
                     {ARRAY, ARRAY, ABSENT, ABSENT | ARRAY, ABSENT}},
    [KIND_ATOMIC] = {FLAG_RELAXED | FLAG_BIN | FLAG_FLOW | FLAG_SKIP_NAN,
                     {ARRAY | SCALAR, ARRAY, ARRAY, ABSENT | SCALAR | ARRAY, ABSENT | ARRAY}},
    [KIND_SCALE] = {FLAG_NO_SEARCH, {ARRAY, ARRAY, ABSENT | SCALAR, ARRAY, ABSENT}},
};

const char *role_name(const struct recipe *recipe, int role) {
    bool atomic = recipe->kind == KIND_ATOMIC;
    bool binned = atomic && recipe->flags & FLAG_BIN;
    switch (role) {
    case ROLE_INPUT:
        return atomic ? "value array" : recipe->kind == KIND_FILL ? "value" : "input";
    case ROLE_OUTPUT:
        return atomic ? "target" : "output";
    case ROLE_INDEX:
        return binned                       ? "coordinate array"
               : recipe->kind == KIND_SCALE ? "global scale"
                                            : "index array";
    case ROLE_AUX:
        if (recipe->kind == KIND_REDUCE)
            return "second input";
        return binned ? "axis list" : atomic ? "array of expected values" : "scale array";
    default:
        return "fetch array";
    }
}

int reduce_result_type(int op, int input_type) {
    switch (op) {
    case OP_SUM:
    case OP_DOT:
        return type_widest(input_type);
    case OP_SQDIST:
    case OP_MAXDIFF:
        return type_is_float(input_type) ? TYPE_F64 : TYPE_U64;
    case OP_MIN:
    case OP_MAX:
        return input_type;
    case OP_ABSMAX:
        return type_is_signed_integer(input_type) ? type_unsigned_of_size(type_size(input_type))
                                                  : input_type;
    case OP_ARGMIN:
    case OP_ARGMAX:
        return TYPE_I64;
    case OP_STATS:
        return TYPE_U64;
    default:
        return TYPE_F64;
    }
}

bool convert_can_fail(const struct recipe *recipe, int from, int to) {
    if (recipe->overflow != OVERFLOW_ERROR)
        return false;
    uint64_t max = type_max_bits(from);
    uint64_t lowest = type_sign_bit(from) | (type_is_float(from) ? max : 0);
    uint64_t extremes[] = {max, lowest, type_is_float(from) ? max + 1 : 0}; /* infinity or NaN */
    struct rounding farthest = {round_resolved(recipe->round, to), OVERFLOW_ERROR, UINT32_MAX};
    for (size_t i = 0; i < sizeof extremes / sizeof *extremes; i++)
        if (number_encode(to, number_decode(from, extremes[i]), farthest).event == EVENT_OVERFLOW)
            return true;
    return false;
}

/* Sticks at UINT64_MAX, which no operand's count can equal. */
static uint64_t times(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static bool check_operand(const struct job *job, int role, struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    const struct recipe *recipe = &job->recipe;
    unsigned allowed = KIND_RULES[recipe->kind].places[role];
    if (operand->place >= PLACE_END || !(allowed >> operand->place & 1))
        return INVALID("the %s of the %s job %s", role_name(recipe, role), kind_name(recipe->kind),
                       allowed == ABSENT              ? "must be left out"
                       : operand->place == PLACE_NONE ? "is missing"
                       : allowed == SCALAR            ? "must be a scalar"
                                                      : "must be an array");
    if (operand->place == PLACE_NONE)
        return true;
    if (operand->type == TYPE_NONE || operand->type >= TYPE_END)
        return INVALID("the %s has the unknown type %u", role_name(recipe, role), operand->type);
    if (operand->count > MAX_ELEMENTS ||
        (operand->place == PLACE_BUFFER && operand->offset > MAX_ELEMENTS))
        return INVALID("the %s is out of range: its count or offset is above 2^58",
                       role_name(recipe, role));
    if (operand->place == PLACE_SCALAR && operand->bits > type_mask(operand->type))
        return INVALID("the bit pattern 0x%" PRIx64 " is wider than %s", operand->bits,
                       type_name(operand->type));
    if (operand->place == PLACE_INLINE && operand->count && !operand->data &&
        !role_is_written(recipe, role))
        return INVALID("the %s has no data", role_name(recipe, role));
    return true;
}

static bool check_count(const struct job *job, int role, uint64_t count, struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    if (operand->place <= PLACE_SCALAR || operand->count == count)
        return true;
    return INVALID("the %s has %" PRIu64 " elements, and the job needs %" PRIu64,
                   role_name(&job->recipe, role), operand->count, count);
}

static bool check_type(const struct job *job, int role, int type, struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    if (operand->place == PLACE_NONE || operand->type == type)
        return true;
    return INVALID("the %s is %s, and must be %s", role_name(&job->recipe, role),
                   type_name(operand->type), type_name(type));
}

/* An option that the kind would ignore is refused, since its user expects something of it. */
static bool check_modes(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    int input = job->operands[ROLE_INPUT].type;
    int output = job->operands[ROLE_OUTPUT].type;
    bool to_state = recipe->flags & FLAG_TO_STATE;
    bool has_extents = recipe->kind == KIND_REDUCE || recipe->kind == KIND_SCALE;
    if (recipe->round >= ROUND_END)
        return INVALID("unknown rounding mode %u", recipe->round);
    if (recipe->overflow >= OVERFLOW_END)
        return INVALID("unknown overflow mode %u", recipe->overflow);
    unsigned foreign_flags = recipe->flags & ~KIND_RULES[recipe->kind].flags;
    if (foreign_flags)
        return INVALID("%s jobs do not take the flag %s", kind_name(recipe->kind),
                       flag_name(__builtin_ctz(foreign_flags)));
    if (recipe->overflow == OVERFLOW_IEEE && !type_is_float(output) && !to_state)
        return INVALID("overflow mode ieee needs a float result, not %s", type_name(output));
    if (recipe->overflow == OVERFLOW_WRAP && (type_is_float(input) || type_is_float(output)))
        return INVALID("overflow mode wrap goes from integer to integer, not from %s to %s",
                       type_name(input), type_name(output));
    if (recipe->stride > 1 && recipe->kind != KIND_FILL)
        return INVALID("only a fill takes a stride");
    if (recipe->ddof && recipe->op != OP_VAR && recipe->op != OP_STD && recipe->op != OP_STATS)
        return INVALID("only var, std and stats take a ddof");
    if ((recipe->tile_rows | recipe->tile_columns | recipe->format) && recipe->kind != KIND_SCALE)
        return INVALID("only a scale job takes a tile or a format");
    if ((recipe->outer || (recipe->length && !(recipe->flags & FLAG_BIN)) ||
         (recipe->inner && recipe->kind != KIND_ATOMIC)) &&
        !has_extents)
        return INVALID("only reduce and scale jobs take extents, but for an atomic job's inner and "
                       "a binning job's length");
    if ((recipe->base | recipe->stride | recipe->outer | recipe->length | recipe->inner |
         recipe->tile_rows | recipe->tile_columns | recipe->ddof) >= MAX_ELEMENTS << 4)
        return INVALID("a base, stride, extent, tile or ddof is 2^62 or more");
    recipe->round = round_resolved(recipe->round, recipe->kind == KIND_SCALE ? TYPE_F32 : output);
    recipe->stride += !recipe->stride;
    return true;
}

static void resolve_extents(struct recipe *recipe, uint64_t input_elements) {
    if (!recipe->outer && !recipe->length && !recipe->inner) {
        recipe->outer = recipe->inner = 1;
        recipe->length = input_elements;
    }
}

static bool check_second_input(const struct job *job, struct failure *failure) {
    const struct recipe *recipe = &job->recipe;
    const struct operand *second = &job->operands[ROLE_AUX];
    uint64_t count = job->operands[ROLE_INPUT].count;
    bool merges = recipe->flags & FLAG_FROM_STATES;
    if (merges || !op_takes_pairs(recipe->op))
        return second->place == PLACE_NONE ||
               INVALID("%s takes no second input", merges ? "a merge" : op_name(recipe->op));
    if (second->place == PLACE_NONE)
        return INVALID("%s needs a second input", op_name(recipe->op));
    if (recipe->overflow == OVERFLOW_WRAP && type_is_float(second->type))
        return INVALID("overflow mode wrap goes from integer to integer, not from %s",
                       type_name(second->type));
    return second->count == count || INVALID("%s needs inputs of one size, and these have %" PRIu64
                                             " and %" PRIu64 " elements",
                                             op_name(recipe->op), count, second->count);
}

static bool check_reduce(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    int op = recipe->op;
    uint64_t input_width = 1;
    uint64_t output_width = 1;
    if (recipe->flags & FLAG_FROM_STATES) {
        input_width = state_size(op);
        if (!check_type(job, ROLE_INPUT, TYPE_U8, failure))
            return false;
    }
    if (recipe->flags & FLAG_TO_STATE || op == OP_STATS) {
        bool to_state = recipe->flags & FLAG_TO_STATE;
        output_width = to_state ? state_size(op) : sizeof(struct stats) / sizeof(uint64_t);
        if (!check_type(job, ROLE_OUTPUT, to_state ? TYPE_U8 : TYPE_U64, failure))
            return false;
    }
    uint64_t input_count = job->operands[ROLE_INPUT].count;
    resolve_extents(recipe, input_width > 1 ? divide_up(input_count, input_width) : input_count);
    uint64_t results = times(recipe->outer, recipe->inner);
    if ((state_family(op) == OP_VAR || op == OP_DIST) && recipe->overflow == OVERFLOW_WRAP)
        return INVALID("overflow mode wrap goes from integer to integer, and %s is not one; use "
                       "saturate",
                       op_name(op));
    return check_second_input(job, failure) &&
           check_count(job, ROLE_INPUT, times(times(results, recipe->length), input_width),
                       failure) &&
           check_count(job, ROLE_OUTPUT, times(results, output_width), failure);
}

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
    for (uint64_t i = 1; i <= bins; i++)
        if (!(aux_number(job, first + i - 1) <= aux_number(job, first + i)))
            return INVALID("the edges of axis %" PRIu64 " must rise, and edge %" PRIu64
                           " is %g after %g",
                           axis, i, aux_number(job, first + i), aux_number(job, first + i - 1));
    return aux_number(job, first) < aux_number(job, first + bins) ||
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
        struct bin_axis axis = {aux_number(job, 3 * i), aux_number(job, 3 * i + 1),
                                aux_number(job, 3 * i + 2)};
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
    if (job->recipe.flags & FLAG_FLOW)
        return INVALID("only a binning job takes the flag flow");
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

static bool check_atomic(struct job *job, struct failure *failure) {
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

static bool check_scale_types(const struct job *job, struct failure *failure) {
    const struct recipe *recipe = &job->recipe;
    int input = job->operands[ROLE_INPUT].type;
    int output = job->operands[ROLE_OUTPUT].type;
    int code_type = format_traits(recipe->format).code_type;
    if (recipe->op == OP_DEQUANTIZE) {
        bool widens = type_is_float(output) && type_size(output) > 1;
        if (recipe->format != FORMAT_FP8)
            return widens ? check_type(job, ROLE_INPUT, code_type, failure)
                          : INVALID("dequantize gives f64, f32, f16 or bf16, not %s",
                                    type_name(output));
        return (widens && type_is_float(input) && type_size(input) == 1) ||
               INVALID("dequantize goes from an 8-bit float to a wider float, not from %s to %s",
                       type_name(input), type_name(output));
    }
    if (input != TYPE_F32 && input != TYPE_F16 && input != TYPE_BF16)
        return INVALID("quantize takes f32, f16 or bf16, not %s", type_name(input));
    if (recipe->round != ROUND_NEAREST || recipe->overflow > OVERFLOW_SATURATE)
        return INVALID("quantize always rounds to nearest and saturates");
    return check_type(job, ROLE_OUTPUT, code_type, failure);
}

static bool check_global_scale(const struct job *job, struct failure *failure) {
    const struct operand *global = &job->operands[ROLE_INDEX];
    const char *name = format_name(job->recipe.format);
    if (!format_has_global_scale(job->recipe.format))
        return global->place == PLACE_NONE || INVALID("%s has no global scale", name);
    uint64_t smallest_normal = 1 << type_traits(TYPE_F32).fraction_bits;
    bool divides = job->recipe.op != OP_DEQUANTIZE;
    return (global->place == PLACE_SCALAR && global->type == TYPE_F32 &&
            global->bits >= (divides ? smallest_normal : 0) &&
            global->bits <= type_max_bits(TYPE_F32)) ||
           INVALID("%s needs its global scale, a positive and finite f32 scalar, as the index",
                   name);
}

static bool check_block_scale_type(const struct job *job, struct failure *failure) {
    int type = job->operands[ROLE_AUX].type, fixed = format_traits(job->recipe.format).scale_type;
    if (fixed)
        return check_type(job, ROLE_AUX, fixed, failure);
    if (job->recipe.op != OP_DEQUANTIZE)
        return type == TYPE_F32 ||
               check_type(job, ROLE_AUX, job->operands[ROLE_INPUT].type, failure);
    return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16 ||
           INVALID("the scales of integers are f32, f16 or bf16, not %s", type_name(type));
}

static bool settle_block(struct recipe *recipe, struct failure *failure) {
    const char *name = format_name(recipe->format);
    uint64_t fixed = format_traits(recipe->format).block, given = recipe->tile_columns;
    uint64_t usual = recipe->format == FORMAT_INT4 ? USUAL_INT4_BLOCK
                     : recipe->length              ? recipe->length
                                                   : BLOCK_MULTIPLE;
    uint64_t block = recipe->tile_columns = given ? given : fixed ? fixed : usual;
    if (recipe->tile_rows > 1)
        return INVALID("a block of %s lies within one row", name);
    if (fixed && block != fixed)
        return INVALID("a block of %s has %" PRIu64 " elements", name, fixed);
    if (block % BLOCK_MULTIPLE)
        return INVALID("a block of %s has a multiple of %d elements, not %" PRIu64, name,
                       BLOCK_MULTIPLE, block);
    if (recipe->format == FORMAT_INT4 && recipe->op != OP_DEQUANTIZE &&
        LARGEST_SEARCHED_BLOCK % block)
        return INVALID("quantize makes int4 blocks of 16, 32, 64 or 128 elements");
    return recipe->length % block == 0 ||
           INVALID("blocks of %" PRIu64 " do not divide rows of %" PRIu64 " elements", block,
                   recipe->length);
}

/* Rows then mean nothing more, so each block becomes one. */
static bool check_blocks(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    uint64_t values = times(recipe->outer, recipe->length);
    if (recipe->op == OP_QUANTIZE_WITH ||
        (recipe->op == OP_QUANTIZE && !format_is_written(recipe->format)))
        return INVALID("%s does not make %s", op_name(recipe->op), format_name(recipe->format));
    if (!settle_block(recipe, failure))
        return false;
    recipe->tile_rows = 1;
    recipe->length = recipe->tile_columns;
    recipe->outer = values / recipe->length;
    return check_scale_types(job, failure) && check_block_scale_type(job, failure) &&
           check_count(job, ROLE_INPUT, operand_elements(recipe, ROLE_INPUT, values), failure) &&
           check_count(job, ROLE_OUTPUT, operand_elements(recipe, ROLE_OUTPUT, values), failure) &&
           check_count(job, ROLE_AUX, recipe->outer, failure);
}

static bool check_scale(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    if (recipe->format >= FORMAT_END)
        return INVALID("unknown format %u", recipe->format);
    uint64_t inputs = job->operands[ROLE_INPUT].count;
    resolve_extents(recipe,
                    inputs * (recipe->op == OP_DEQUANTIZE ? codes_in_byte(recipe->format) : 1));
    if (recipe->inner > 1)
        return INVALID("a scale job's matrix has no inner extent");
    recipe->inner = 1;
    if (recipe->flags & FLAG_NO_SEARCH && recipe->op != OP_QUANTIZE)
        return INVALID("only quantize takes the flag no_search");
    if (!check_global_scale(job, failure))
        return false;
    if (recipe->format != FORMAT_FP8)
        return check_blocks(job, failure);
    uint64_t all_rows = recipe->outer + !recipe->outer;
    uint64_t all_columns = recipe->length + !recipe->length;
    uint64_t rows = recipe->tile_rows = recipe->tile_rows ? recipe->tile_rows : all_rows;
    uint64_t columns = recipe->tile_columns =
        recipe->tile_columns ? recipe->tile_columns : all_columns;
    bool usual_tile = (columns == all_columns && (rows == 1 || rows == all_rows)) ||
                      (rows == SCALE_BLOCK && columns == SCALE_BLOCK);
    if (recipe->op == OP_QUANTIZE && !usual_tile)
        return INVALID("quantize finds a scale for the tensor, each row or each 128 x 128 block");
    uint64_t elements = times(recipe->outer, recipe->length);
    uint64_t tiles = times(divide_up(recipe->outer, rows), divide_up(recipe->length, columns));
    return check_scale_types(job, failure) && check_type(job, ROLE_AUX, TYPE_F32, failure) &&
           check_count(job, ROLE_INPUT, elements, failure) &&
           check_count(job, ROLE_OUTPUT, elements, failure) &&
           check_count(job, ROLE_AUX, tiles, failure);
}

__attribute__((flatten)) bool job_validate(struct job *job, struct failure *failure) {
    const struct recipe *recipe = &job->recipe;
    if (recipe->kind == KIND_NONE || recipe->kind >= KIND_END)
        return INVALID("unknown kind of job");
    if (!op_suits_kind(recipe->op, recipe->kind))
        return INVALID("operation %u (%s) does not suit %s jobs", recipe->op, op_name(recipe->op),
                       kind_name(recipe->kind));
#pragma GCC unroll ROLE_END
    for (int role = 0; role < ROLE_END; role++)
        if (!check_operand(job, role, failure))
            return false;
    if (!check_modes(job, failure))
        return false;
    switch (recipe->kind) {
    case KIND_CONVERT:
        return check_count(job, ROLE_OUTPUT, job->operands[ROLE_INPUT].count, failure);
    case KIND_FILL:
        return !(recipe->flags & FLAG_BITS) ||
               check_type(job, ROLE_INPUT, job->operands[ROLE_OUTPUT].type, failure);
    case KIND_REDUCE:
        return check_reduce(job, failure);
    case KIND_ATOMIC:
        return check_atomic(job, failure);
    default:
        return check_scale(job, failure);
    }
}

bool job_validate_overlap(const struct recipe *recipe, const struct byte_range ranges[ROLE_END],
                          struct failure *failure) {
    for (int role = ROLE_OUTPUT; role < ROLE_END; role++) {
        if (ranges[role].begin == ranges[role].end || !role_is_written(recipe, role))
            continue;
        for (int other = 0; other < ROLE_END; other++) {
            if (other == role || !bytes_overlap(ranges[role], ranges[other]))
                continue;
            bool in_place = recipe->kind == KIND_CONVERT &&
                            ranges[role].begin == ranges[other].begin &&
                            ranges[role].end == ranges[other].end;
            if (!in_place || recipe->overflow == OVERFLOW_ERROR)
                return INVALID("the %s overlaps the %s%s", role_name(recipe, role),
                               role_name(recipe, other),
                               in_place ? "; in place, a convert needs an overflow mode that "
                                          "cannot fail"
                                        : "");
        }
    }
    return true;
}
