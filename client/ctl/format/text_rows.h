/* Text as rows of cells, in bounded memory. Only libcsv knows about quotes: a line that it does not
 * answer with a row goes on in the next. Empty lines and "# " comments give no row. */
#pragma once

#include "client/ctl/base/file.h"

#include <csv.h>

enum { ROW_START_SIZE = 200 };

struct row_reader {
    void (*cell)(void *context, const char *text); /* NULL for nothing, not even quotes */
    void (*row)(void *context);
    void *context;
    char delimiter;
    bool merges_blanks;              /* any run of spaces and tabs is one delimiter */
    bool trims;                      /* a delimiter that ends a line is dropped */
    uint64_t skip_lines, byte_limit; /* the second counts only rows; 0 for none */
    bool stop;                       /* for `cell` and `row` to set */

    uint64_t line, last_line;   /* of the row, from 1 */
    char start[ROW_START_SIZE]; /* of its text */
    char *comment;              /* the last one above the first row, or empty */
    const char *trouble;        /* why the text cannot be split from `line` on */

    struct csv_parser csv;
    enum { BETWEEN_ROWS, IN_ROW, IN_SKIPPED_LINE } state;
    uint64_t row_bytes; /* how much libcsv has had */
};

/* Replaces a file of UTF-16, as PowerShell and Excel save it, with its UTF-8. */
bool text_decode(struct file *file);

/* False only if the file cannot be read: see reader->trouble. */
bool rows_read(struct row_reader *reader, const struct file *file);
