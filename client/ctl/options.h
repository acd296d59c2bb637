/* The command line, parsed and checked: every option that was given suits the command. */
#pragma once

#include "client/ctl/format/print.h"
#include "client/ctl/format/text.h"

/* X(ID, the function that runs it, its one or two words, its fewest and most arguments, their name)
 */
#define COMMANDS(X)                                                                                \
    X(CONVERT, run_convert, "submit", "convert", 1, 1, "INPUT")                                    \
    X(FILL, run_fill, "submit", "fill", 0, 0, NULL)                                                \
    X(REDUCE, run_reduce, "submit", "reduce", 1, SIZE_MAX, "INPUT")                                \
    X(ATOMIC, run_atomic, "submit", "atomic", 1, 1, "TARGET")                                      \
    X(CREATE, run_create, "buffer", "create", 1, 1, "NAME")                                        \
    X(LIST, run_list, "buffer", "list", 0, 0, NULL)                                                \
    X(ACCEPT, run_accept, "buffer", "accept", 1, 1, "NAME")                                        \
    X(REMOVE, run_remove, "buffer", "remove", 1, 1, "NAME")                                        \
    X(COMPARE, run_compare, "compare", NULL, 2, 2, "two inputs, A and B")                          \
    X(STATUS, run_status, "status", NULL, 0, 0, NULL)                                              \
    X(BATCH, run_batch, "batch", NULL, 0, 1, NULL)

/* A command is the bit of its row, so that options and help can name sets of them. */
#define AS_COMMAND_ROW(id, ...) ROW_OF_##id,
#define AS_COMMAND(id, ...) COMMAND_##id = 1 << ROW_OF_##id,
enum { COMMANDS(AS_COMMAND_ROW) };
enum command { COMMAND_NONE, COMMANDS(AS_COMMAND) };
enum { READERS = COMMAND_CONVERT | COMMAND_REDUCE | COMMAND_ATOMIC, JOBS = READERS | COMMAND_FILL };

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
