/* The command line, parsed and checked: every option that was given suits the command. */
#pragma once

#include "client/ctl/format/print.h"
#include "client/ctl/format/text.h"

enum command {
    COMMAND_NONE,
    COMMAND_CONVERT = 1 << 0,
    COMMAND_FILL = 1 << 1,
    COMMAND_REDUCE = 1 << 2,
    COMMAND_ATOMIC = 1 << 3,
    COMMAND_CREATE = 1 << 4,
    COMMAND_LIST = 1 << 5,
    COMMAND_ACCEPT = 1 << 6,
    COMMAND_REMOVE = 1 << 7,
    COMMAND_STATUS = 1 << 8,
    COMMAND_BATCH = 1 << 9,
    COMMAND_COMPARE = 1 << 10,
};

/* --scale gives one of the first four, and --to one of the rest. */
enum scale_kind {
    SCALE_NOT_GIVEN,
    SCALE_TENSOR,
    SCALE_ROW,
    SCALE_BLOCK,
    SCALE_NONE,
    SCALE_NVFP4,
    SCALE_MXFP4,
    SCALE_MXFP8,
    SCALE_W4A16,
    SCALE_W8A8,
    SCALE_END,
};

enum { MOST_AXIS_OPTIONS = 8 };

struct words {
    const char **items;
    size_t count;
};

/* What --range and --edges give, in the order given. */
struct axis_options {
    struct axis_option {
        const char *text;
        bool has_edges;
    } items[MOST_AXIS_OPTIONS];
    size_t count;
};

struct number_option {
    uint64_t value;
    bool given;
};

struct real_option {
    double value;
    bool given;
};

/* Text is NULL, and the rest zero, where the option was not given. */
struct options {
    struct words arguments; /* after the command's own words */
    struct words only, except;
    struct axis_options axes;
    const char *target; /* the name of what --to gives */
    const char *endpoint, *output, *op, *axis, *mode, *group;
    const char *index, *value, *values, *expected, *expected_values, *fetch;
    double timeout;
    struct real_option tolerance;
    struct number_option seed, count, offset, stride, ddof, base, skip_lines;
    struct shape shape;
    struct text_form form;
    enum command command;
    gpujob_type type, to, index_type;
    gpujob_round round;
    gpujob_overflow overflow;
    enum scale_kind scale;
    struct print_style style;
    bool help, version, skip_nan, require_finite, state, merge, relaxed, prometheus, keep_going;
    bool rows, flow, rounded, no_search;
};

/* arguments[0] is the program's name. The array may be reordered. */
bool options_parse(struct options *options, int count, char **arguments);

/* A job of this kind with the modes that the options give, and nothing else. */
gpujob_job options_job(const struct options *options, gpujob_kind kind);
