#include "daemon/process/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"

#define MISUSE(...) (log_message(LOG_ERR, __VA_ARGS__), exit(EXIT_USAGE))

/* The other options go by a letter, but only -h can be typed as one. */
enum { OPTION_FIRST_LIMIT = 256 };

#define AS_LONG_OPTION(id, option, ...)                                                            \
    {option, required_argument, NULL, OPTION_FIRST_LIMIT + LIMIT_##id},
static const struct option LONG_OPTIONS[] = {
    {"backend", required_argument, NULL, 'b'},   {"device", required_argument, NULL, 'd'},
    {"always-device", no_argument, NULL, 'a'},   {"endpoint", required_argument, NULL, 'e'},
    {"group", required_argument, NULL, 'g'},     {"log-level", required_argument, NULL, 'l'},
    {"state-dir", required_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},         LIMITS(AS_LONG_OPTION){0},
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

/* These return NULL, or what the option takes instead of this text. */
static const char *parse_limit(const struct limit_row *row, const char *text, uint64_t *value) {
    if (row->unit == UNIT_BYTES)
        return parse_size(text, value) && *value ? NULL : "a size such as 512M or 8G";
    return parse_number(text, UINT32_MAX, value) && *value ? NULL : "a count above 0";
}

static const char *parse_group(const char *text, gid_t *id) {
    const struct group *group = getgrnam(text);
    uint64_t number = 0;
    if (!group && !parse_number(text, UINT32_MAX - 1, &number))
        return "the name or number of a group";
    *id = group ? group->gr_gid : (gid_t)number;
    return NULL;
}

static const char *parse_priority(const char *text, int *priority) {
    static const char *const NAMES[] = {[LOG_ERR] = "error", "warning", "notice", "info", "debug"};
    for (*priority = LOG_ERR; *priority <= LOG_DEBUG; ++*priority)
        if (strcmp(text, NAMES[*priority]) == 0)
            return NULL;
    return "error, warning, notice, info or debug";
}

static const char *apply_option(int option, const char *text, struct daemon_options *options) {
    uint64_t number;
    switch (option) {
    case 'b':
        options->backend = text;
        return strcmp(text, "auto") == 0 || strcmp(text, "cuda") == 0 || strcmp(text, "cpu") == 0
                   ? NULL
                   : "auto, cuda or cpu";
    case 'd':
        options->device = parse_number(text, INT16_MAX, &number) ? (int)number : -1;
        return options->device >= 0 ? NULL : "the number of a GPU";
    case 'a':
        options->always_device = true;
        return NULL;
    case 'e':
        options->endpoint = text;
        return *text ? NULL : "a folder";
    case 's':
        options->state_folder = text;
        return *text ? NULL : "a folder";
    case 'g':
        options->has_group = true;
        return parse_group(text, &options->group);
    case 'l':
        return parse_priority(text, &options->log_priority);
    case 'h':
        print_help();
        exit(EXIT_SUCCESS);
    case 'v':
        puts("gpujobd " PROGRAM_VERSION);
        exit(EXIT_SUCCESS);
    case '?':
        MISUSE("see gpujobd --help");
    default:
        option -= OPTION_FIRST_LIMIT;
        return parse_limit(&LIMIT_ROWS[option], text, &options->limits.values[option]);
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
    for (int option, row; (option = getopt_long(argc, argv, "+h", LONG_OPTIONS, &row)) != -1;) {
        const char *wanted = apply_option(option, optarg, options);
        if (wanted)
            MISUSE("--%s takes %s, not '%s'", LONG_OPTIONS[row].name, wanted, optarg);
    }
    if (optind < argc)
        MISUSE("unexpected '%s'; a command goes after '--'", argv[optind]);
    if (options->command && !options->command[0])
        MISUSE("no command follows '--'");
}
