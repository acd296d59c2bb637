/* Runs a command from each line of a file, in order, over one connection. Words are quoted as in a
 * shell, but nothing is expanded. */
#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/stop.h"
#include "client/ctl/command/commands.h"

#include <inttypes.h>
#include <stdlib.h>

static const char BLANKS[] = " \t\r\n";

/* Unquotes the word at *cursor in place, and moves past it. NULL if a quote is not closed. */
static char *take_word(char **cursor) {
    char *word = *cursor, *from = word, *to = word, quote = 0;
    for (; *from && (quote || !strchr(BLANKS, *from)); from++) {
        bool escapes =
            *from == '\\' && from[1] && (!quote || (quote == '"' && strchr("\"\\", from[1])));
        if (escapes)
            *to++ = *++from;
        else if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = (char)(quote ? 0 : *from);
        else
            *to++ = *from;
    }
    *cursor = from + (*from != '\0');
    *to = '\0';
    return quote ? NULL : word;
}

/* A line may leave out "gpujobctl" and "submit". Sets *count to 1 for one with no command. */
static bool split_words(char *line, char **words, int *count) {
    static char program[] = "gpujobctl", submit[] = "submit";
    *count = 0;
    words[(*count)++] = program;
    while (*(line += strspn(line, BLANKS)) && *line != '#') {
        char *word = take_word(&line);
        if (!word)
            return misuse("a quote is never closed");
        if (strpbrk(word, "\r\n"))
            return misuse("a command is one line, and a backslash does not continue it");
        if (*count == 1 && strcmp(word, program) == 0)
            continue;
        if (*count == 1 && matches_one_of("convert fill reduce atomic", word))
            words[(*count)++] = submit;
        words[(*count)++] = word;
    }
    return true;
}

static bool run_line(char *line, const struct options *batch) {
    char **words = scope_allocate(strlen(line) + 3, sizeof *words);
    int count;
    struct options options;
    if (!split_words(line, words, &count))
        return false;
    if (count == 1)
        return true;
    if (!options_parse(&options, count, words))
        return false;
    if (options.command == COMMAND_BATCH || options.endpoint)
        return misuse("a line of a batch can have neither batch nor --endpoint");
    if (options.timeout == 0)
        options.timeout = batch->timeout;
    return run_command(&options);
}

static bool can_go_on(enum exit_status status, const struct options *options) {
    if (stop_signalled() || status == EXIT_NO_DAEMON)
        return false;
    return status == EXIT_DONE || options->keep_going;
}

static bool run_lines(FILE *stream, const struct file *file, const struct options *options) {
    const char *name = file->name;
    char *line = NULL;
    size_t capacity = 0;
    uint64_t failures = 0;
    enum exit_status status = EXIT_DONE, first_failure = EXIT_DONE;
    for (uint64_t number = 1; can_go_on(status, options) &&
                              getline(&line, &capacity, stream) >= 0 && file_check_unchanged(file);
         number++) {
        INNER_SCOPE;
        problem_set_context(scope_print("%s: line %" PRIu64, name, number));
        run_line(line + (strncmp(line, "\ufeff", 3) == 0 ? 3 : 0), options);
        status = problem_report();
        problem_set_context(NULL);
        failures += status != EXIT_DONE;
        first_failure = first_failure ? first_failure : status;
    }
    free(line);
    if (ferror(stream))
        return refuse("cannot read %s: %m", name);
    if (!file_check_unchanged(file))
        return false;
    return !failures || fail_with(first_failure, "%s: %" PRIu64 " line%s failed%s", name, failures,
                                  plural(failures), feof(stream) ? "" : "; no later one was run");
}

bool run_batch(const struct options *options) {
    const char *path = options->arguments.count ? options->arguments.items[0] : "-";
    bool from_input = strcmp(path, "-") == 0;
    if (from_input)
        file_claim_standard_input();
    FILE *stream = from_input ? stdin : scope_stream(fopen(path, "re"));
    if (!stream)
        return refuse("%s: %m", path);
    struct file file = {.name = from_input ? "standard input" : path, .descriptor = fileno(stream)};
    return file_watch(&file) && session_connect(options->endpoint) &&
           run_lines(stream, &file, options);
}
