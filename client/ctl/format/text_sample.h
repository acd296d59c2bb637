/* The first rows of a text file, as its delimiter splits them. */
#pragma once

#include "client/ctl/format/text.h"
#include "client/ctl/format/text_cell.h"
#include "client/ctl/format/text_rows.h"

#include <inttypes.h>

#define REFUSE_LINE(file, line, format, ...)                                                       \
    refuse("%s: line %" PRIu64 ": " format, (file)->name, line, __VA_ARGS__)

enum { SAMPLE_ROWS = 1000 };

struct text_row {
    uint64_t line, last_line;
    size_t width, filled_width; /* the second leaves out empty cells at the end */
    const char **cells;         /* the first exists even if the width is 0 */
    char start[ROW_START_SIZE]; /* of its text */
};

struct sample {
    const struct file *file;
    const struct text_form *form;
    struct row_reader reader;       /* as it ended */
    const struct text_row *typical; /* the row that is most surely data */
    size_t width;                   /* its width */
    char *room;                     /* for the next cell */
    struct text_row *end, rows[SAMPLE_ROWS];
};

/* With the delimiter that the form gives, or that splits the rows into numbers. NULL on failure. */
struct sample *sample_read(const struct file *file, const struct text_form *form);

/* How many of its cells are of the kinds in the mask. */
size_t row_count(const struct text_row *row, unsigned kinds);

/* Whether the delimiter splits some row that cannot be one number, as "1,234" and "1 234" can. */
bool sample_proves_delimiter(const struct sample *sample);
