/* Names and sizes: proto/'s tables, as gpujob.h offers them. */
#include "proto/names.h"

#include "client/lib/base/result.h"
#include "proto/state.h"
#include "proto/validate.h"

#define AS_LISTED(id, name, ...) ", " name
#define AS_LISTED_MODE(id, name) ", " name
#define WITHOUT_FIRST_COMMA(list) (&(list)[2])

const char *gpujob_type_name(gpujob_type type) { return type_name((int)type); }
const char *gpujob_op_name(gpujob_op op) { return op_name((int)op); }
const char *gpujob_status_name(gpujob_status status) { return status_name((int)status); }
const char *gpujob_stage_name(gpujob_stage stage) { return stage_name((int)stage); }
const char *gpujob_effect_name(gpujob_effect effect) { return effect_name((int)effect); }

static gpujob_status report_unknown(const char *what, const char *name, const char *choices) {
    struct failure failure;
    fail(&failure, STATUS_INVALID, "unknown %s '%.64s'; use one of %s", what, name,
         WITHOUT_FIRST_COMMA(choices));
    return report_failure(&failure);
}

gpujob_status gpujob_parse_type(const char *name, gpujob_type *type) {
    int found = type_from_name(name);
    if (found <= TYPE_NONE)
        return report_unknown("type", name, TYPES(AS_LISTED));
    *type = (gpujob_type)found;
    return GPUJOB_OK;
}

gpujob_status gpujob_parse_op(const char *name, gpujob_kind kind, gpujob_op *op) {
    int found = op_from_name(name);
    if (found > OP_NONE && op_suits_kind(found, (int)kind)) {
        *op = (gpujob_op)found;
        return GPUJOB_OK;
    }
    char choices[sizeof OPS(AS_LISTED)] = ", none";
    char *end = choices;
    for (int candidate = OP_NONE + 1; candidate < OP_END; candidate++)
        if (op_suits_kind(candidate, (int)kind))
            end = stpcpy(stpcpy(end, ", "), op_name(candidate));
    return report_unknown("operation", name, choices);
}

gpujob_status gpujob_parse_round(const char *name, gpujob_round *round) {
    int found = round_from_name(name);
    if (found < 0)
        return report_unknown("rounding mode", name, ROUNDS(AS_LISTED_MODE));
    *round = (gpujob_round)found;
    return GPUJOB_OK;
}

gpujob_status gpujob_parse_overflow(const char *name, gpujob_overflow *overflow) {
    int found = overflow_from_name(name);
    if (found < 0)
        return report_unknown("overflow mode", name, OVERFLOWS(AS_LISTED_MODE));
    *overflow = (gpujob_overflow)found;
    return GPUJOB_OK;
}

size_t gpujob_type_size(gpujob_type type) { return type_size((int)type); }
bool gpujob_type_is_float(gpujob_type type) { return type_is_float((int)type); }

gpujob_type gpujob_result_type(gpujob_op op, gpujob_type input) {
    return (gpujob_type)reduce_result_type((int)op, (int)input);
}

size_t gpujob_state_size(gpujob_op op) { return state_size((int)op); }
gpujob_type gpujob_state_type(const void *state) { return (gpujob_type)state_type(state); }

void gpujob_format_number(char text[GPUJOB_NUMBER_TEXT_SIZE], gpujob_type type, uint64_t bits) {
    number_format(text, (int)type, bits);
}
