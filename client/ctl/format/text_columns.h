/* The columns that a list such as "a,b", "2,1" or "2-9" chooses. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct column {
    size_t index, place; /* in the file and in the list, from 0 */
};

struct columns {
    struct column *items;
    size_t count;  /* 0 for all */
    bool repeated; /* several columns have one of the names */
};

/* False unless the list is all numbers up to `width`; a larger one is a name, as a year may be. */
bool columns_by_number(struct columns *columns, const char *list, size_t width);

/* `names` is a JSON array of strings. Letter case, and a # in front, matter only where they tell
 * names apart. */
bool columns_by_name(struct columns *columns, const char *list, const json_t *names);

/* The list of numbers that chooses them, in a file that has `shift` more columns in front. */
const char *columns_as_numbers(const struct columns *columns, size_t shift);
