#include "proto/state.h"
#include "proto/validate_kind.h"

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

bool validate_reduce(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    int op = recipe->op;
    uint64_t input_width = 1;
    uint64_t output_width = 1;
    if (recipe->ddof && op != OP_VAR && op != OP_STD && op != OP_STATS)
        return INVALID("only var, std and stats take a ddof");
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
