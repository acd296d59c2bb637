#include "proto/names.h"

#include <string.h>
#include <strings.h>

#include "proto/validate.h"

#define AS_NAME(id, name) name,
#define AS_FIRST_NAME(id, name, ...) name,
#define AS_ALL_NAMES(id, name, bytes, family, fraction_bits, bias, others) (name " " others),
#define AS_KINDS(id, name, kinds) kinds,
#define FOR(kind) (1U << KIND_##kind)

static const char *const TYPE_NAMES[] = {"none", TYPES(AS_FIRST_NAME)};
static const char *const TYPE_ALIASES[] = {"", TYPES(AS_ALL_NAMES)};
static const char *const KIND_NAMES[] = {"none", KINDS(AS_NAME)};
static const char *const OP_NAMES[] = {"none", OPS(AS_FIRST_NAME)};
static const char *const ROUND_NAMES[] = {"default", ROUNDS(AS_NAME)};
static const char *const OVERFLOW_NAMES[] = {OVERFLOWS(AS_NAME)};
static const char *const FLAG_NAMES[] = {"bits",    "skip_nan", "to_state", "from_states",
                                         "relaxed", "bin",      "flow",     "no_search"};
static const char *const FORMAT_NAMES[] = {FORMATS(AS_FIRST_NAME)};
static const char *const STATUS_NAMES[] = {STATUSES(AS_NAME)};
static const char *const STAGE_NAMES[] = {STAGES(AS_NAME)};
static const char *const EFFECT_NAMES[] = {EFFECTS(AS_NAME)};
static const unsigned OP_KINDS[] = {FOR(CONVERT) | FOR(FILL), OPS(AS_KINDS)};

static const char *name_in(const char *const *names, int end, int value) {
    return value >= 0 && value < end ? names[value] : "unknown";
}

const char *type_name(int type) { return name_in(TYPE_NAMES, TYPE_END, type); }
const char *kind_name(int kind) { return name_in(KIND_NAMES, KIND_END, kind); }
const char *op_name(int op) { return name_in(OP_NAMES, OP_END, op); }
const char *round_name(int round) { return name_in(ROUND_NAMES, ROUND_END, round); }
const char *overflow_name(int overflow) { return name_in(OVERFLOW_NAMES, OVERFLOW_END, overflow); }
const char *format_name(int format) { return name_in(FORMAT_NAMES, FORMAT_END, format); }
const char *flag_name(int bit) {
    return name_in(FLAG_NAMES, sizeof FLAG_NAMES / sizeof *FLAG_NAMES, bit);
}
const char *status_name(int status) { return name_in(STATUS_NAMES, STATUS_END, status); }
const char *stage_name(int stage) { return name_in(STAGE_NAMES, STAGE_END, stage); }
const char *effect_name(int effect) { return name_in(EFFECT_NAMES, EFFECT_END, effect); }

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

/* Each row holds one name or several, split by spaces. */
static int row_with_name(const char *const *rows, int first, int end, const char *name) {
    for (int row = first; row < end; row++)
        for (const char *word = rows[row]; *word; word += strspn(word, " ")) {
            size_t length = strcspn(word, " ");
            if (strlen(name) == length && strncasecmp(word, name, length) == 0)
                return row;
            word += length;
        }
    return -1;
}

int type_from_name(const char *name) {
    static const char *const modules[] = {"torch.", "numpy.", "np.", "ml_dtypes."};
    int type = row_with_name(TYPE_ALIASES, 1, TYPE_END, name);
    for (size_t i = 0; type < 0 && i < sizeof modules / sizeof *modules; i++)
        if (strncasecmp(name, modules[i], strlen(modules[i])) == 0)
            type = row_with_name(TYPE_ALIASES, 1, TYPE_END, name + strlen(modules[i]));
    return type;
}

int op_from_name(const char *name) { return row_with_name(OP_NAMES, 1, OP_END, name); }
int round_from_name(const char *name) { return row_with_name(ROUND_NAMES, 0, ROUND_END, name); }

int format_from_name(const char *name) { return row_with_name(FORMAT_NAMES, 0, FORMAT_END, name); }

int overflow_from_name(const char *name) {
    return row_with_name(OVERFLOW_NAMES, 0, OVERFLOW_END, name);
}

bool op_suits_kind(int op, int kind) {
    return op >= 0 && op < OP_END && kind >= 0 && kind < KIND_END && OP_KINDS[op] >> kind & 1;
}
