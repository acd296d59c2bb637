/* The commands. Each checks its own options, then connects, and returns false with a problem. */
#pragma once

#include "client/ctl/operand/source.h"

typedef bool command_function(const struct options *options);

#define AS_DECLARATION(id, function, ...) command_function function;
COMMANDS(AS_DECLARATION)

void print_help(enum command command);

/* Runs what the options ask for. */
command_function run_command;

/* For --value and the like: a number, rounded once into job.output.type, or bits:0x... */
bool parse_scalar(const char *option, const char *text, gpujob_job job, gpujob_array *scalar,
                  gpujob_result *tallies, bool *exact);

static inline bool is_bit_pattern(const char *text) { return strncmp(text, "bits:", 5) == 0; }

/* A table of objects that have the same members, such as the report's buffers. */
void print_records(const json_t *records);

void print_prometheus(json_t *report);
