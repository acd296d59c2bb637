#include "client/ctl/base/table.h"

#include "client/ctl/base/scope.h"

/* A longer cell sticks out, so that one huge name cannot widen every row. */
enum { MAX_COLUMNS = 32, MAX_WIDTH = 100, GAP = 2 };

json_t *table_create(void) { return scope_json(json_array()); }

void table_add_row(json_t *table, ...) {
    json_array_append_new(table, json_array());
    va_list cells;
    va_start(cells, table);
    for (const char *text; (text = va_arg(cells, const char *));)
        table_add_cell(table, text);
    va_end(cells);
}

void table_add_cell(json_t *table, const char *text) {
    json_t *row = json_array_get(table, json_array_size(table) - 1);
    if (json_array_size(row) < MAX_COLUMNS)
        json_array_append_new(row, json_string_nocheck(text));
}

void table_print(const json_t *table, FILE *stream) {
    int widths[MAX_COLUMNS] = {0};
    size_t line, column;
    json_t *row, *cell;
    json_array_foreach (table, line, row) {
        json_array_foreach (row, column, cell) {
            int width = print_escaped(NULL, json_string_value(cell));
            if (width > widths[column] && width <= MAX_WIDTH)
                widths[column] = width;
        }
    }
    json_array_foreach (table, line, row) {
        int padding = 0;
        json_array_foreach (row, column, cell) {
            fprintf(stream, "%*s", padding, "");
            int spare = widths[column] - print_escaped(stream, json_string_value(cell));
            padding = GAP + (spare > 0 ? spare : 0);
        }
        fputc('\n', stream);
    }
}
