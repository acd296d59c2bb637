/* Arrays as text and as JSON. JSON has no NaN or infinity, so there they are the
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

/* Takes what gpujob_format_number gives, or "null". */
void print_json_number(FILE *stream, const char *text);

/* A report, on standard output. */
void print_json_value(const json_t *value);
