/* Names and sizes: proto/'s tables, as gpujob.h offers them. */
#include "proto/names.h"

#include "client/lib/base/result.h"
#include "proto/state.h"
#include "proto/validate.h"

const char *gpujob_type_name(gpujob_type type) { return type_name((int)type); }
const char *gpujob_op_name(gpujob_op op) { return op_name((int)op); }
const char *gpujob_status_name(gpujob_status status) { return status_name((int)status); }
const char *gpujob_stage_name(gpujob_stage stage) { return stage_name((int)stage); }
const char *gpujob_effect_name(gpujob_effect effect) { return effect_name((int)effect); }

static const char *nth_op_name(enum kind kind, size_t index) {
    for (int op = OP_NONE + 1; op < OP_END; op++)
        if (op_suits_kind(op, kind) && index-- == 0)
            return op_name(op);
    return NULL;
}

const char *gpujob_listed_name(gpujob_list list, size_t index) {
    switch (list) {
    case GPUJOB_LIST_TYPES:
        return index < TYPE_END - 1 ? type_name((int)index + 1) : NULL;
    case GPUJOB_LIST_ROUNDS:
        return index < ROUND_END - 1 ? round_name((int)index + 1) : NULL;
    case GPUJOB_LIST_OVERFLOWS:
        return index < OVERFLOW_END ? overflow_name((int)index) : NULL;
    case GPUJOB_LIST_REDUCE_OPS:
        return nth_op_name(KIND_REDUCE, index);
    case GPUJOB_LIST_ATOMIC_OPS:
        return nth_op_name(KIND_ATOMIC, index);
    case GPUJOB_LIST_SCALE_OPS:
        return nth_op_name(KIND_SCALE, index);
    case GPUJOB_LIST_FORMATS:
        return index < FORMAT_END ? format_name((int)index) : NULL;
    }
    return NULL;
}

static gpujob_status report_unknown(const char *what, const char *name, gpujob_list list) {
    struct failure failure;
    fail(&failure, STATUS_INVALID, "unknown %s '%.64s'; use one of", what, name);
    const char *choice;
    for (size_t i = 0; (choice = gpujob_listed_name(list, i)); i++)
        fail(&failure, STATUS_INVALID, "%s%s %s", failure.message, i ? "," : "", choice);
    return report_failure(&failure);
}

gpujob_status gpujob_parse_type(const char *name, gpujob_type *type) {
    int found = type_from_name(name);
    if (found <= TYPE_NONE)
        return report_unknown("type", name, GPUJOB_LIST_TYPES);
    *type = (gpujob_type)found;
    return GPUJOB_OK;
}

gpujob_status gpujob_parse_op(const char *name, gpujob_kind kind, gpujob_op *op) {
    int found = op_from_name(name);
    if (found > OP_NONE && op_suits_kind(found, (int)kind)) {
        *op = (gpujob_op)found;
        return GPUJOB_OK;
    }
    if (kind >= GPUJOB_REDUCE && kind <= GPUJOB_SCALE)
        return report_unknown("operation", name, GPUJOB_LIST_REDUCE_OPS + (kind - GPUJOB_REDUCE));
    return report_invalid("a %s job takes no operation", kind_name((int)kind));
}

gpujob_status gpujob_parse_format(const char *name, gpujob_format *format) {
    int found = format_from_name(name);
    if (found < 0)
        return report_unknown("format", name, GPUJOB_LIST_FORMATS);
    *format = (gpujob_format)found;
    return GPUJOB_OK;
}

gpujob_status gpujob_parse_round(const char *name, gpujob_round *round) {
    int found = round_from_name(name);
    if (found < 0)
        return report_unknown("rounding mode", name, GPUJOB_LIST_ROUNDS);
    *round = (gpujob_round)found;
    return GPUJOB_OK;
}

gpujob_status gpujob_parse_overflow(const char *name, gpujob_overflow *overflow) {
    int found = overflow_from_name(name);
    if (found < 0)
        return report_unknown("overflow mode", name, GPUJOB_LIST_OVERFLOWS);
    *overflow = (gpujob_overflow)found;
    return GPUJOB_OK;
}

size_t gpujob_type_size(gpujob_type type) { return type_size((int)type); }
bool gpujob_type_is_float(gpujob_type type) { return type_is_float((int)type); }

gpujob_type gpujob_result_type(gpujob_op op, gpujob_type input) {
    return (gpujob_type)reduce_result_type((int)op, (int)input);
}

gpujob_type gpujob_joint_type(gpujob_type a, gpujob_type b) {
    return (gpujob_type)type_joint((int)a, (int)b);
}

size_t gpujob_state_size(gpujob_op op) { return state_size((int)op); }
gpujob_type gpujob_state_type(const void *state) { return (gpujob_type)state_type(state); }

void gpujob_format_number(char text[GPUJOB_NUMBER_TEXT_SIZE], gpujob_type type, uint64_t bits) {
    number_format(text, (int)type, bits);
}
