#include "client/ctl/option_values.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/options.h"

#include <stdlib.h>

static const double MAX_SECONDS = 1e9;

const char *const SCALE_NAMES[SCALE_END] = {NULL,    "tensor", "row",   "block", "none",
                                            "nvfp4", "mxfp4",  "mxfp8", "w4a16", "w8a8"};

const char *parse_flag(const char *text, void *field) {
    (void)text;
    *(bool *)field = true;
    return NULL;
}

const char *parse_text(const char *text, void *field) {
    *(const char **)field = text;
    return *text ? NULL : "it is empty";
}

const char *parse_word_list(const char *text, void *field) {
    struct words *words = field;
    words->items[words->count++] = text;
    return NULL;
}

static const char *add_axis(struct axis_options *axes, struct axis_option axis) {
    if (axes->count == MOST_AXIS_OPTIONS)
        return scope_print("binning takes at most %d axes", MOST_AXIS_OPTIONS);
    axes->items[axes->count++] = axis;
    return NULL;
}

const char *parse_range_axis(const char *text, void *field) {
    return add_axis(field, (struct axis_option){text, false});
}

const char *parse_edges_axis(const char *text, void *field) {
    return add_axis(field, (struct axis_option){text, true});
}

/* 1e6 and 0x100 will do too. */
const char *parse_whole_number(const char *text, void *field) {
    struct number_option *number = field;
    gpujob_job job = {.output.type = GPUJOB_U64};
    bool exact = false;
    number->given = gpujob_parse_number(text, &job, &number->value, NULL, &exact) == GPUJOB_OK;
    return number->given && exact ? NULL : "it must be a whole number, 0 or more";
}

const char *parse_seconds(const char *text, void *field) {
    char *end;
    double seconds = *(double *)field = strtod(text, &end);
    return !*end && seconds > 0 && seconds < MAX_SECONDS
               ? NULL
               : "it must be a positive number of seconds";
}

const char *parse_tolerance(const char *text, void *field) {
    char *end;
    struct real_option *tolerance = field;
    *tolerance = (struct real_option){strtod(text, &end), true};
    return *text && !*end && tolerance->value >= 0 ? NULL : "it must be a number, 0 or more";
}

const char *parse_shape(const char *text, void *field) {
    uint64_t sizes[ARRAY_MAX_RANK];
    size_t rank = 0;
    for (char *rest = scope_print("%s", text); rest; rank++) {
        struct number_option size;
        if (rank == ARRAY_MAX_RANK || parse_whole_number(strsep(&rest, ","), &size))
            return "it must be sizes split by commas, such as 256,256";
        sizes[rank] = size.value;
    }
    return shape_make(field, rank, sizes) ? NULL : "it is too large";
}

static const char *explain(gpujob_status status) {
    return status == GPUJOB_OK ? NULL : gpujob_error()->message;
}

const char *parse_type(const char *text, void *field) {
    return explain(gpujob_parse_type(text, field));
}

const char *parse_round(const char *text, void *field) {
    return explain(gpujob_parse_round(text, field));
}

const char *parse_overflow(const char *text, void *field) {
    return explain(gpujob_parse_overflow(text, field));
}

const char *parse_scale(const char *text, void *field) {
    for (enum scale_kind kind = SCALE_TENSOR; kind <= SCALE_NONE; kind++) {
        if (strcmp(text, SCALE_NAMES[kind]) == 0) {
            *(enum scale_kind *)field = kind;
            return NULL;
        }
    }
    return "it must be tensor, row, block or none";
}

const char *parse_thousands(const char *text, void *field) {
    if (strcmp(text, "space") == 0)
        text = " ";
    bool is_none = strcmp(text, "none") == 0;
    *(char *)field = (char)(is_none ? NO_THOUSANDS : *text);
    return is_none || (strlen(text) == 1 && strchr(",.' ", *text))
               ? NULL
               : "it must be one of , . ' space none";
}

const char *parse_delimiter(const char *text, void *field) {
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        text = "\t";
    if (strcmp(text, "space") == 0)
        text = " ";
    *(char *)field = *text;
    return strlen(text) == 1 && strchr(",;|: \t", *text) ? NULL
                                                         : "it must be one of , ; | : tab space";
}
