/* What one cell of text looks like. */
#pragma once

#include <stdbool.h>

enum cell_kind {
    CELL_EMPTY = 1 << 0,
    CELL_MISSING = 1 << 1,  /* "NA" and its like */
    CELL_NUMBER = 1 << 2,   /* with any decimal mark or thousands mark */
    CELL_DOUBTFUL = 1 << 3, /* meant as a value, but not a number: "12 kg", "$5", "#DIV/0!" */
    CELL_WORD = 1 << 4,
};

enum cell_kind cell_kind(const char *text);

/* `words` is a list such as "|a|b|". */
bool cell_is_one_of(const char *text, const char *words);

enum { CELL_PLAIN_SIZE = 128 };

/* Rewrites a decimal comma, a typographic minus, Fortran's 1D+03, true or false as
 * gpujob_parse_number reads them. Drops `thousands` where it splits proper groups, and blanks and
 * invisible spaces around the number. Text that is too long is returned as it is. */
const char *cell_respell(const char *text, char thousands, char plain[CELL_PLAIN_SIZE]);

/* The mark without which the cell would be a number, or 0. */
char cell_thousands_mark(const char *text);

/* Whether a number is such as "1,234", for the mark ','. */
bool cell_is_grouped(const char *text, char mark);

bool cell_is_integer(const char *text);

/* Such as "0x3f80", which --bits prints; as a float it has two meanings. */
bool cell_is_hexadecimal(const char *text);

/* The value of a cell that is only digits, as the number of a row or column is; else -1. */
long cell_label(const char *text);

static inline bool label_is_year(long label) { return label >= 1900 && label <= 2100; }
