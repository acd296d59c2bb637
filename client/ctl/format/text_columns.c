#include "client/ctl/format/text_columns.h"

#include "client/ctl/base/scope.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REPEATED = -1, NUMBER_SIZE = 24 };

/* Only counts them while there is no room for them. */
static bool add_ranges(struct columns *columns, const char *list, size_t width) {
    char *end;
    columns->count = 0;
    do {
        size_t first = strtoull(list, &end, 10), last = first;
        if (*end == '-')
            last = strtoull(end + 1, &end, 10);
        if ((*end && *end != ',') || first < 1 || first > last || last > width)
            return false;
        for (; first <= last; first++, columns->count++)
            if (columns->items)
                columns->items[columns->count] = (struct column){first - 1, columns->count};
        list = end + 1;
    } while (*end);
    return true;
}

bool columns_by_number(struct columns *columns, const char *list, size_t width) {
    if (!add_ranges(columns, list, width))
        return false;
    columns->items = scope_allocate(columns->count, sizeof *columns->items);
    return add_ranges(columns, list, width);
}

static const char *loosen(const char *name) {
    char *copy = scope_print("%s", name + strspn(name, "# "));
    for (char *letter = copy; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return copy;
}

static void add_name(json_t *map, const char *name, size_t index) {
    json_int_t value = json_object_get(map, name) ? REPEATED : (json_int_t)index;
    json_object_set_new_nocheck(map, name, json_integer(value));
}

bool columns_by_name(struct columns *columns, const char *list, const json_t *names) {
    json_t *exact = scope_json(json_object()), *loose = scope_json(json_object()), *found;
    size_t index;
    json_array_foreach (names, index, found) {
        add_name(exact, json_string_value(found), index);
        add_name(loose, loosen(json_string_value(found)), index);
    }
    /* One name may hold a comma. */
    const char *separators = json_object_get(loose, loosen(list)) ? "" : ",";
    *columns = (struct columns){.items = scope_allocate(strlen(list) + 1, sizeof *columns->items)};
    for (char *rest = scope_print("%s", list); rest; columns->count++) {
        const char *name = strsep(&rest, separators);
        found = json_object_get(exact, name);
        if (!found && !(found = json_object_get(loose, loosen(name))))
            return false;
        columns->repeated |= json_integer_value(found) == REPEATED;
        index = (size_t)json_integer_value(found);
        columns->items[columns->count] = (struct column){index, columns->count};
    }
    return true;
}

const char *columns_as_numbers(const struct columns *columns, size_t shift) {
    char *list = scope_allocate(columns->count, NUMBER_SIZE), *end = list;
    for (size_t i = 0; i < columns->count; i++)
        end +=
            snprintf(end, NUMBER_SIZE, "%s%zu", i ? "," : "", columns->items[i].index + 1 + shift);
    return list;
}
