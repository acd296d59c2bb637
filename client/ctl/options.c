#include "client/ctl/options.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/option_values.h"

#include <getopt.h>

enum { ALL = ~0, FIRST_LONG_OPTION = 256 };

static const struct rule {
    const char *name;
    value_parser *parse;
    size_t field;
    int commands;
    char letter;
} RULES[] = {
#define RULE(name, parse, field, ...)                                                              \
    { name, parse, offsetof(struct options, field), .commands = __VA_ARGS__ }
    RULE("help", parse_flag, help, ALL, .letter = 'h'),
    RULE("version", parse_flag, version, ALL),
    RULE("endpoint", parse_text, endpoint, ALL),
    RULE("timeout", parse_seconds, timeout, ALL),
    RULE("json", parse_flag, style.json, JOBS | COMMAND_COMPARE | COMMAND_LIST | COMMAND_STATUS),
    RULE("bits", parse_flag, style.bits, JOBS),
    RULE("output", parse_text, output, JOBS, .letter = 'o'),
    RULE("type", parse_type, type, JOBS | COMMAND_COMPARE | COMMAND_CREATE),
    RULE("round", parse_round, round, JOBS),
    RULE("overflow", parse_overflow, overflow, JOBS),
    RULE("seed", parse_whole_number, seed, JOBS),
    RULE("column", parse_text, form.columns, READERS),
    RULE("delimiter", parse_delimiter, form.delimiter, READERS),
    RULE("decimal-comma", parse_flag, form.decimal_comma, READERS),
    RULE("thousands", parse_thousands, form.thousands, READERS),
    RULE("skip-lines", parse_whole_number, skip_lines, READERS),
    RULE("to", parse_text, target, COMMAND_CONVERT | COMMAND_REDUCE),
    RULE("only", parse_word_list, only, COMMAND_CONVERT | COMMAND_REDUCE | COMMAND_COMPARE),
    RULE("except", parse_word_list, except, COMMAND_CONVERT | COMMAND_REDUCE | COMMAND_COMPARE),
    RULE("scale", parse_scale, scale, COMMAND_CONVERT),
    RULE("no-search", parse_flag, no_search, COMMAND_CONVERT),
    RULE("value", parse_text, value, COMMAND_FILL | COMMAND_ATOMIC),
    RULE("count", parse_whole_number, count, COMMAND_FILL | COMMAND_CREATE),
    RULE("shape", parse_shape, shape, COMMAND_FILL | COMMAND_CREATE),
    RULE("offset", parse_whole_number, offset, COMMAND_FILL),
    RULE("stride", parse_whole_number, stride, COMMAND_FILL),
    RULE("op", parse_text, op, COMMAND_REDUCE | COMMAND_ATOMIC),
    RULE("axis", parse_text, axis, COMMAND_REDUCE),
    RULE("skip-nan", parse_flag, skip_nan, COMMAND_REDUCE | COMMAND_ATOMIC),
    RULE("ddof", parse_whole_number, ddof, COMMAND_REDUCE),
    RULE("require-finite", parse_flag, require_finite, COMMAND_REDUCE),
    RULE("state", parse_flag, state, COMMAND_REDUCE),
    RULE("merge", parse_flag, merge, COMMAND_REDUCE),
    RULE("base", parse_whole_number, base, COMMAND_REDUCE),
    RULE("index", parse_text, index, COMMAND_ATOMIC),
    RULE("index-type", parse_type, index_type, COMMAND_ATOMIC),
    RULE("values", parse_text, values, COMMAND_ATOMIC),
    RULE("expected", parse_text, expected, COMMAND_ATOMIC),
    RULE("expected-values", parse_text, expected_values, COMMAND_ATOMIC),
    RULE("fetch", parse_text, fetch, COMMAND_ATOMIC),
    RULE("relaxed", parse_flag, relaxed, COMMAND_ATOMIC),
    RULE("rows", parse_flag, rows, COMMAND_ATOMIC),
    RULE("range", parse_range_axis, axes, COMMAND_ATOMIC),
    RULE("edges", parse_edges_axis, axes, COMMAND_ATOMIC),
    RULE("flow", parse_flag, flow, COMMAND_ATOMIC),
    RULE("rounded", parse_flag, rounded, COMMAND_CREATE),
    RULE("mode", parse_text, mode, COMMAND_CREATE),
    RULE("group", parse_text, group, COMMAND_CREATE),
    RULE("tolerance", parse_tolerance, tolerance, COMMAND_COMPARE),
    RULE("prometheus", parse_flag, prometheus, COMMAND_STATUS),
    RULE("keep-going", parse_flag, keep_going, COMMAND_BATCH),
};

#define AS_SYNTAX(id, function, ...) {COMMAND_##id, __VA_ARGS__},
static const struct syntax {
    enum command command;
    const char *word, *second_word;
    size_t least, most;
    const char *argument;
} SYNTAXES[] = {COMMANDS(AS_SYNTAX)};

static size_t rule_of(int code) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (code == RULES[i].letter)
            return i;
    return (size_t)(code - FIRST_LONG_OPTION);
}

static bool apply_rule(struct options *options, const struct rule *rule, bool repeated) {
    if (repeated && rule->parse != parse_word_list && rule->parse != parse_flag &&
        rule->field != offsetof(struct options, axes))
        return misuse("--%s is given twice", rule->name);
    const char *wrong = rule->parse(optarg, (char *)options + rule->field);
    return !wrong || misuse("--%s %s: %s", rule->name, optarg, wrong);
}

static bool read_options(struct options *options, int count, char **arguments, bool *given) {
    struct option table[COUNT_OF(RULES) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        table[i] = (struct option){RULES[i].name, RULES[i].parse != parse_flag, NULL,
                                   FIRST_LONG_OPTION + (int)i};
        if (RULES[i].parse == parse_word_list)
            ((struct words *)((char *)options + RULES[i].field))->items =
                scope_allocate((size_t)count, sizeof(char *));
    }
    optind = 0;
    for (int code; (code = getopt_long(count, arguments, ":ho:", table, NULL)) != -1;) {
        if (code == ':')
            return misuse("%s needs a value", arguments[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG_OPTION)
            return misuse("unknown option -%c; see gpujobctl --help", optopt);
        if (code == '?')
            return misuse("unknown option %s; see gpujobctl --help", arguments[optind - 1]);
        size_t rule = rule_of(code);
        if (!apply_rule(options, &RULES[rule], given[rule]))
            return false;
        given[rule] = true;
    }
    options->arguments =
        (struct words){(const char **)arguments + optind, (size_t)(count - optind)};
    return true;
}

/* Takes the command's words off the front. */
static const struct syntax *find_syntax(struct words *words) {
    for (size_t i = 0; i < COUNT_OF(SYNTAXES); i++) {
        const struct syntax *syntax = &SYNTAXES[i];
        size_t length = syntax->second_word ? 2 : 1;
        if (words->count < length || strcmp(words->items[0], syntax->word) != 0 ||
            (length == 2 && strcmp(words->items[1], syntax->second_word) != 0))
            continue;
        *words = (struct words){words->items + length, words->count - length};
        return syntax;
    }
    return NULL;
}

static bool refuse_command(struct words words) {
    const char *word = words.count ? words.items[0] : "";
    for (size_t i = 0; i < COUNT_OF(SYNTAXES); i++)
        if (SYNTAXES[i].second_word && strcmp(word, SYNTAXES[i].second_word) == 0)
            return misuse("unknown command %s; did you mean %s %s?", word, SYNTAXES[i].word, word);
    if (strcmp(word, "submit") == 0)
        return misuse("submit takes a kind of job: convert, fill, reduce or atomic");
    if (strcmp(word, "buffer") == 0)
        return misuse("buffer takes create, list, accept or remove");
    return misuse(
        "%s%s; the commands are submit, compare, buffer, status and batch; see gpujobctl --help",
        *word ? "unknown command " : "no command", word);
}

/* A block format stands for its scales, and for bytes as the type. */
static bool settle_target(struct options *options) {
    bool converts = options->command == COMMAND_CONVERT;
    for (enum scale_kind kind = SCALE_NVFP4; converts && options->target && kind < SCALE_END;
         kind++) {
        if (strcasecmp(options->target, SCALE_NAMES[kind]) != 0)
            continue;
        if (options->scale)
            return misuse("--to %s has its own scales, and takes no --scale", SCALE_NAMES[kind]);
        options->target = SCALE_NAMES[kind];
        options->to = GPUJOB_U8;
        options->scale = kind;
        return true;
    }
    const char *wrong = options->target ? parse_type(options->target, &options->to) : NULL;
    if (wrong)
        return misuse("--to %s: %s%s", options->target, wrong,
                      converts ? "; or nvfp4, mxfp4, mxfp8, w4a16, w8a8" : "");
    options->target = gpujob_type_name(options->to);
    return !options->no_search ||
           misuse("--no-search applies to the block formats, such as --to nvfp4");
}

static bool check_usage(const struct options *options, const struct syntax *syntax,
                        const bool *given) {
    const char *name = syntax->second_word ? syntax->second_word : syntax->word;
    size_t most = syntax->most;
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (given[i] && !(RULES[i].commands & (int)syntax->command))
            return misuse("%s does not take --%s", name, RULES[i].name);
    if (options->arguments.count < syntax->least)
        return misuse("%s needs its %s", name, syntax->argument);
    if (options->arguments.count > most)
        return misuse("%s has one argument too many: %s", name, options->arguments.items[most]);
    if (options->seed.given && options->round != GPUJOB_ROUND_STOCHASTIC)
        return misuse("--seed applies to --round stochastic");
    const struct text_form *form = &options->form;
    return !form->decimal_comma || (form->delimiter != ',' && form->thousands != ',') ||
           misuse("a comma cannot be both the decimal mark and the %s",
                  form->delimiter == ',' ? "delimiter" : "thousands mark");
}

bool options_parse(struct options *options, int count, char **arguments) {
    bool given[COUNT_OF(RULES)] = {0};
    *options = (struct options){0};
    if (!read_options(options, count, arguments, given))
        return false;
    options->form.skip_lines = options->skip_lines.value;
    options->form.skip_is_given = options->skip_lines.given;
    options->form.keeps_last_rows = options->require_finite;
    const struct syntax *syntax = find_syntax(&options->arguments);
    options->command = syntax ? syntax->command : COMMAND_NONE;
    if (options->help && options->arguments.count && !syntax &&
        strcmp(options->arguments.items[0], "buffer") == 0)
        options->command = COMMAND_LIST;
    if (options->help || options->version)
        return true;
    return syntax ? check_usage(options, syntax, given) && settle_target(options)
                  : refuse_command(options->arguments);
}

gpujob_job options_job(const struct options *options, gpujob_kind kind) {
    return (gpujob_job){kind, .round = options->round, .overflow = options->overflow,
                        .seed = options->seed.value};
}
