/* Errors and notes. A function that fails records why and returns false; the first problem of a
 * command is printed when it ends. Messages may quote files, so they are escaped on the way out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum exit_status {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_NO_DAEMON,
    EXIT_DEVICE_ERROR,
    EXIT_TIMED_OUT,
    EXIT_BAD_VALUES,
};

/* Any thread may call it. */
void problem_record(enum exit_status status, const char *format, ...) PRINTF_LIKE(2);

/* Lets `refuse` stand as a statement, where a bare `false` would draw a warning. */
static inline bool failed(void) { return false; }

#define fail_with(status, ...) (problem_record(status, __VA_ARGS__), failed())
#define refuse(...) fail_with(EXIT_FAILED, __VA_ARGS__)
#define refuse_with_null(...) (problem_record(EXIT_FAILED, __VA_ARGS__), NULL)
#define misuse(...) fail_with(EXIT_USAGE, __VA_ARGS__)

/* Prints the problem, if there is one, and forgets it. */
enum exit_status problem_report(void);

/* Goes before every message from now on; NULL for nothing. */
void problem_set_context(const char *context);

void note(const char *format, ...) PRINTF_LIKE(1);

/* Writes text with everything that could steer a terminal as \xNN. Returns the characters that
 * takes, and only counts them if `stream` is NULL. */
int print_escaped(FILE *stream, const char *text);

static inline const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }
