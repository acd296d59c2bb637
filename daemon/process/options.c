#include "daemon/process/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <stdnoreturn.h>
#include <string.h>

#include "daemon/base/log.h"

enum {
    OPTION_BACKEND = 256,
    OPTION_DEVICE,
    OPTION_ALWAYS_DEVICE,
    OPTION_ENDPOINT,
    OPTION_GROUP,
    OPTION_LOG_LEVEL,
    OPTION_STATE_DIR,
    OPTION_VERSION,
    OPTION_FIRST_LIMIT,
};

#define AS_LONG_OPTION(id, option, ...)                                                            \
    {option, required_argument, NULL, OPTION_FIRST_LIMIT + LIMIT_##id},
static const struct option LONG_OPTIONS[] = {
    {"backend", required_argument, NULL, OPTION_BACKEND},
    {"device", required_argument, NULL, OPTION_DEVICE},
    {"always-device", no_argument, NULL, OPTION_ALWAYS_DEVICE},
    {"endpoint", required_argument, NULL, OPTION_ENDPOINT},
    {"group", required_argument, NULL, OPTION_GROUP},
    {"log-level", required_argument, NULL, OPTION_LOG_LEVEL},
    {"state-dir", required_argument, NULL, OPTION_STATE_DIR},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    LIMITS(AS_LONG_OPTION){0},
};

static const char USAGE[] =
    "Usage: gpujobd [OPTION...] [-- COMMAND...]\n"
    "Runs array jobs from many processes on one GPU.\n"
    "\n"
    "With a COMMAND, serves it alone for as long as it runs, and exits with its status.\n"
    "\n"
    "  --backend NAME     cuda, cpu, or auto (the default): the CPU only where there is no GPU\n"
    "  --device N         the GPU, counted within CUDA_VISIBLE_DEVICES (0)\n"
    "  --always-device    run even small jobs on host memory on the GPU, though it is slower\n"
    "  --endpoint DIR     the folder for the sockets ($GPUJOB_ENDPOINT, else\n"
    "                     $XDG_RUNTIME_DIR/gpujob/N; with a COMMAND, a temporary one)\n"
    "  --group GROUP      let this group's members connect too\n"
    "  --state-dir DIR    save the named buffers there at a stop, and load them at a start\n"
    "  --log-level LEVEL  error, warning, notice, info or debug (info; with a COMMAND, notice)\n"
    "  -h, --help\n"
    "  --version\n"
    "\n"
    "Limits; a SIZE may end in K, M, G or T, for powers of 1024:\n";

static const char EXAMPLES[] = "\n"
                               "Examples:\n"
                               "  gpujobd -- gpujobctl submit reduce --op sum weights.npy\n"
                               "  gpujobd --device 1 --max-user-device-memory 16G\n";

static const char SIZE_SUFFIXES[] = "KMGT";

static void print_preset(const struct limit_row *row) {
    uint64_t value = row->preset;
    char suffix[2] = "";
    for (const char *next = SIZE_SUFFIXES; row->unit == UNIT_BYTES && *next && value % 1024 == 0;) {
        value /= 1024;
        suffix[0] = *next++;
    }
    printf(" (%" PRIu64 "%s)", value, suffix);
}

static void print_help(void) {
    fputs(USAGE, stdout);
    for (const struct limit_row *row = LIMIT_ROWS; row < LIMIT_ROWS + LIMIT_END; row++) {
        printf("  --%s %-*s %s", row->option, 27 - (int)strlen(row->option),
               row->unit == UNIT_BYTES ? "SIZE" : "N", row->help);
        if (row->preset)
            print_preset(row);
        putchar('\n');
    }
    fputs(EXAMPLES, stdout);
}

static noreturn void refuse_value(const char *option, const char *text, const char *wanted) {
    log_message(LOG_ERR, "--%s takes %s, not '%s'", option, wanted, text);
    exit(EXIT_USAGE);
}

/* Reads the digits at the start of `text`. Returns what follows them, or NULL. */
static const char *parse_digits(const char *text, uint64_t *value) {
    char *rest;
    errno = 0;
    *value = strtoull(text, &rest, 10);
    return isdigit((unsigned char)text[0]) && !errno ? rest : NULL;
}

static bool parse_number(const char *text, uint64_t most, uint64_t *value) {
    const char *rest = parse_digits(text, value);
    return rest && !*rest && *value <= most;
}

static bool parse_size(const char *text, uint64_t *value) {
    const char *rest = parse_digits(text, value);
    if (!rest || !*rest)
        return rest;
    const char *suffix = strchr(SIZE_SUFFIXES, toupper((unsigned char)*rest));
    if (!suffix || (rest[1] && strcmp(rest + 1, "iB") != 0))
        return false;
    return !__builtin_mul_overflow(*value, 1024ULL << (10 * (suffix - SIZE_SUFFIXES)), value);
}

static uint64_t parse_limit(const struct limit_row *row, const char *text) {
    uint64_t value;
    bool size = row->unit == UNIT_BYTES;
    if (!(size ? parse_size(text, &value) : parse_number(text, UINT32_MAX, &value)) || !value)
        refuse_value(row->option, text, size ? "a size such as 512M or 8G" : "a count above 0");
    return value;
}

static const char *parse_backend(const char *text) {
    if (strcmp(text, "auto") != 0 && strcmp(text, "cuda") != 0 && strcmp(text, "cpu") != 0)
        refuse_value("backend", text, "auto, cuda or cpu");
    return text;
}

static int parse_device(const char *text) {
    uint64_t number;
    if (!parse_number(text, INT16_MAX, &number))
        refuse_value("device", text, "the number of a GPU");
    return (int)number;
}

static gid_t parse_group(const char *text) {
    const struct group *group = getgrnam(text);
    uint64_t number = 0;
    if (!group && !parse_number(text, UINT32_MAX - 1, &number))
        refuse_value("group", text, "the name or number of a group");
    return group ? group->gr_gid : (gid_t)number;
}

static int parse_priority(const char *text) {
    static const char *const NAMES[] = {
        [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_NOTICE] = "notice",
        [LOG_INFO] = "info", [LOG_DEBUG] = "debug",
    };
    for (int priority = LOG_ERR; priority <= LOG_DEBUG; priority++)
        if (strcmp(text, NAMES[priority]) == 0)
            return priority;
    refuse_value("log-level", text, "error, warning, notice, info or debug");
}

static void apply_option(int option, const char *text, struct daemon_options *options) {
    switch (option) {
    case OPTION_BACKEND:
        options->backend = parse_backend(text);
        break;
    case OPTION_DEVICE:
        options->device = parse_device(text);
        break;
    case OPTION_ALWAYS_DEVICE:
        options->always_device = true;
        break;
    case OPTION_ENDPOINT:
        if (!*text)
            refuse_value("endpoint", text, "a folder");
        options->endpoint = text;
        break;
    case OPTION_STATE_DIR:
        if (!*text)
            refuse_value("state-dir", text, "a folder");
        options->state_folder = text;
        break;
    case OPTION_GROUP:
        options->group = parse_group(text);
        options->has_group = true;
        break;
    case OPTION_LOG_LEVEL:
        options->log_priority = parse_priority(text);
        break;
    case 'h':
        print_help();
        exit(EXIT_SUCCESS);
    case OPTION_VERSION:
        puts("gpujobd " PROGRAM_VERSION);
        exit(EXIT_SUCCESS);
    case '?':
        log_message(LOG_ERR, "see gpujobd --help");
        exit(EXIT_USAGE);
    default:
        option -= OPTION_FIRST_LIMIT;
        options->limits.values[option] = parse_limit(&LIMIT_ROWS[option], text);
    }
}

/* Returns the number of arguments before any "--". */
static int split_off_command(int argc, char **argv, struct daemon_options *options) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--") == 0) {
            argv[i] = NULL;
            options->command = &argv[i + 1];
            return i;
        }
    return argc;
}

void options_parse(int argc, char **argv, struct daemon_options *options) {
    *options = (struct daemon_options){.backend = "auto", .arguments = argv};
    argc = split_off_command(argc, argv, options);
    for (int option; (option = getopt_long(argc, argv, "+h", LONG_OPTIONS, NULL)) != -1;)
        apply_option(option, optarg, options);

    if (optind < argc) {
        log_message(LOG_ERR, "unexpected '%s'; a command goes after '--'", argv[optind]);
        exit(EXIT_USAGE);
    }
    if (options->command && !options->command[0]) {
        log_message(LOG_ERR, "no command follows '--'");
        exit(EXIT_USAGE);
    }
}
