/* Text in aligned columns. Cells are escaped as they are printed. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* A table is a JSON array of rows of strings, which belongs to the scope. */
json_t *table_create(void);

/* Starts a row with the cells that come before a NULL. */
void table_add_row(json_t *table, ...) __attribute__((sentinel));
void table_add_cell(json_t *table, const char *text);
void table_print(const json_t *table, FILE *stream);
