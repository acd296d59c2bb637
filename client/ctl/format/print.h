/* Arrays and statistics as text and as JSON. JSON has no NaN or infinity, so there they are the
 * strings "nan", "inf" and "-inf"; bit patterns are strings too. */
#pragma once

#include "client/ctl/base/array.h"

struct print_style {
    bool bits, json;
    char delimiter; /* between the values of a row; 0 for one value a line */
};

bool print_values(FILE *stream, const struct array *array, struct print_style style);

/* One object. The values are left out where they went to a file. */
bool print_json(FILE *stream, const struct array *array, struct print_style style,
                const gpujob_result *tallies, bool with_values);

/* Notes the values that were clamped, flushed or left out. */
void note_tallies(const gpujob_result *tallies);

void print_json_string(FILE *stream, const char *text);

/* A report, on standard output. */
void print_json_value(const json_t *value);

enum { STATS_FIELDS = 8 };
extern const char *const STATS_NAMES[STATS_FIELDS];

/* As many digits as it takes, or six if `brief`; "null" where there is no value. */
void format_stats(char fields[STATS_FIELDS][GPUJOB_NUMBER_TEXT_SIZE], const gpujob_stats *stats,
                  gpujob_type input_type, bool brief);

/* The members of an object, without its braces. */
void print_stats_members(FILE *stream, const gpujob_stats *stats, gpujob_type input_type);
