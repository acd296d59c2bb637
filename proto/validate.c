#include "proto/validate.h"

#include "proto/number.h"
#include "proto/validate_kind.h"

static const uint64_t MAX_ELEMENTS = 1ULL << 58;

/* The places that an operand may have. */
enum {
    ABSENT = 1 << PLACE_NONE,
    SCALAR = 1 << PLACE_SCALAR,
    ARRAY = 1 << PLACE_INLINE | 1 << PLACE_BUFFER,
};

/* The recipe's fields that only some kinds of job take. */
enum {
    STRIDE = 1 << 0,
    DDOF = 1 << 1,
    TILE = 1 << 2,
    OUTER = 1 << 3,
    LENGTH = 1 << 4,
    INNER = 1 << 5
};

static const struct {
    unsigned flags, fields;
    uint8_t places[ROLE_END];
} KIND_RULES[KIND_END] = {
    [KIND_CONVERT] = {0, 0, {ARRAY, ARRAY, ABSENT, ABSENT, ABSENT}},
    [KIND_FILL] = {FLAG_BITS, STRIDE, {SCALAR, ARRAY, ABSENT, ABSENT, ABSENT}},
    [KIND_REDUCE] = {FLAG_SKIP_NAN | FLAG_TO_STATE | FLAG_FROM_STATES,
                     DDOF | OUTER | LENGTH | INNER,
                     {ARRAY, ARRAY, ABSENT, ABSENT | ARRAY, ABSENT}},
    [KIND_ATOMIC] = {FLAG_RELAXED | FLAG_BIN | FLAG_FLOW | FLAG_SKIP_NAN,
                     LENGTH | INNER,
                     {ARRAY | SCALAR, ARRAY, ARRAY, ABSENT | SCALAR | ARRAY, ABSENT | ARRAY}},
    [KIND_SCALE] = {FLAG_NO_SEARCH,
                    TILE | OUTER | LENGTH | INNER,
                    {ARRAY, ARRAY, ABSENT | SCALAR, ARRAY, ABSENT}},
};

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

static bool check_operand(const struct job *job, enum kind kind, int role,
                          struct failure *failure) {
    const struct operand *operand = &job->operands[role];
    const struct recipe *recipe = &job->recipe;
    unsigned allowed = KIND_RULES[kind].places[role];
    if (operand->place >= PLACE_END || !(allowed >> operand->place & 1))
        return INVALID("the %s of the %s job %s", role_name(recipe, role), kind_name(kind),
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

/* The name of a field that is set and that the kind does not take, or NULL. */
static const char *foreign_field(const struct recipe *recipe, enum kind kind) {
    unsigned foreign = ~KIND_RULES[kind].fields;
    return recipe->stride > 1 && foreign & STRIDE ? "a stride"
           : recipe->ddof && foreign & DDOF       ? "a ddof"
           : (recipe->tile_rows | recipe->tile_columns | recipe->format) && foreign & TILE
               ? "a tile or a format"
           : recipe->outer && foreign & OUTER   ? "an outer extent"
           : recipe->length && foreign & LENGTH ? "a length"
           : recipe->inner && foreign & INNER   ? "an inner extent"
                                                : NULL;
}

/* An option that the kind would ignore is refused, since its user expects something of it. */
static bool check_modes(struct job *job, enum kind kind, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    int input = job->operands[ROLE_INPUT].type;
    int output = job->operands[ROLE_OUTPUT].type;
    bool to_state = recipe->flags & FLAG_TO_STATE;
    if (recipe->round >= ROUND_END)
        return INVALID("unknown rounding mode %u", recipe->round);
    if (recipe->overflow >= OVERFLOW_END)
        return INVALID("unknown overflow mode %u", recipe->overflow);
    unsigned foreign_flags = recipe->flags & ~KIND_RULES[kind].flags;
    if (foreign_flags)
        return INVALID("%s jobs do not take the flag %s", kind_name(kind),
                       flag_name(__builtin_ctz(foreign_flags)));
    if (recipe->overflow == OVERFLOW_IEEE && !type_is_float(output) && !to_state)
        return INVALID("overflow mode ieee needs a float result, not %s", type_name(output));
    if (recipe->overflow == OVERFLOW_WRAP && (type_is_float(input) || type_is_float(output)))
        return INVALID("overflow mode wrap goes from integer to integer, not from %s to %s",
                       type_name(input), type_name(output));
    const char *field = foreign_field(recipe, kind);
    if (field)
        return INVALID("%s jobs do not take %s", kind_name(kind), field);
    if ((recipe->base | recipe->stride | recipe->outer | recipe->length | recipe->inner |
         recipe->tile_rows | recipe->tile_columns | recipe->ddof) >= MAX_ELEMENTS << 4)
        return INVALID("a base, stride, extent, tile or ddof is 2^62 or more");
    recipe->round = round_resolved(recipe->round, kind == KIND_SCALE ? TYPE_F32 : output);
    recipe->stride += !recipe->stride;
    return true;
}

static bool check_any_kind(struct job *job, enum kind kind, struct failure *failure) {
    const struct recipe *recipe = &job->recipe;
    if (!op_suits_kind(recipe->op, kind))
        return INVALID("operation %u (%s) does not suit %s jobs", recipe->op, op_name(recipe->op),
                       kind_name(kind));
#pragma GCC unroll ROLE_END
    for (int role = 0; role < ROLE_END; role++)
        if (!check_operand(job, kind, role, failure))
            return false;
    return check_modes(job, kind, failure);
}

/* Each case gets its own copy of the common checks, in which the kind's rules are constants. */
__attribute__((flatten)) bool job_validate(struct job *job, struct failure *failure) {
    switch (job->recipe.kind) {
    case KIND_CONVERT:
        return check_any_kind(job, KIND_CONVERT, failure) &&
               check_count(job, ROLE_OUTPUT, job->operands[ROLE_INPUT].count, failure);
    case KIND_FILL:
        return check_any_kind(job, KIND_FILL, failure) &&
               (!(job->recipe.flags & FLAG_BITS) ||
                check_type(job, ROLE_INPUT, job->operands[ROLE_OUTPUT].type, failure));
    case KIND_REDUCE:
        return check_any_kind(job, KIND_REDUCE, failure) && validate_reduce(job, failure);
    case KIND_ATOMIC:
        return check_any_kind(job, KIND_ATOMIC, failure) && validate_atomic(job, failure);
    case KIND_SCALE:
        return check_any_kind(job, KIND_SCALE, failure) && validate_scale(job, failure);
    default:
        return INVALID("unknown kind of job");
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
