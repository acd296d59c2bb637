/* Numbers in text, as people save it. Whatever could be read in two ways is refused, with its line
 * and the option that settles it. */
#pragma once

#include "client/ctl/base/array.h"

enum { NO_THOUSANDS = '\n' }; /* a mark that no number has */

/* What the user says of the text's form. */
struct text_form {
    const char *columns; /* names, numbers or ranges, split by commas; NULL for all */
    uint64_t skip_lines;
    char delimiter, thousands; /* 0 if not given */
    bool decimal_comma;
    bool skip_is_given;       /* then a first row is never doubted to be one */
    bool keeps_last_rows;     /* bare separators after the last value are missing values too */
    bool lacks_column_option; /* so advice must spell columns as FILE:COLUMNS */
};

enum text_exactness {
    TEXT_ROUNDED,        /* by the job's modes */
    TEXT_EXACT_INTEGERS, /* a float type must hold every number that is written as an integer */
    TEXT_EXACT,
};

/* Parses array->file into job->output.type, and leaves the array in a scratch file. One row or one
 * column gives a vector, and anything else a matrix. Adds to the counts in `tallies`. */
bool text_read(struct array *array, const struct text_form *form, const gpujob_job *job,
               enum text_exactness exactness, gpujob_result *tallies);
