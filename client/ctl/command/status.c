/* The daemon's report as a table. Its members are values, groups of values, or lists of records,
 * and they are printed by that form alone, so a new figure needs no change here. */
#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/table.h"
#include "client/ctl/command/commands.h"

static const char *size_text(double bytes) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(UNITS); unit++)
        bytes /= 1024;
    return scope_print("%.4g %s", bytes, UNITS[unit]);
}

static const char *value_text(const char *key, const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    if (json_is_number(value) && has_extension(key, "bytes memory size"))
        return size_text(json_number_value(value));
    if (json_is_real(value))
        return scope_print("%.1f", json_real_value(value));
    const char *text = scope_memory(json_dumps(value, JSON_ENCODE_ANY));
    return text ? text : "";
}

void print_records(const json_t *records) {
    json_t *table = table_create(), *first = json_array_get(records, 0), *record, *value;
    const char *key;
    size_t i;
    if (!first)
        return;
    table_add_row(table, NULL);
    json_object_foreach (first, key, value)
        table_add_cell(table, key);
    json_array_foreach (records, i, record) {
        table_add_row(table, NULL);
        json_object_foreach (first, key, value)
            table_add_cell(table, value_text(key, json_object_get(record, key)));
    }
    table_print(table, stdout);
}

static void add_group(json_t *table, const char *name, json_t *group) {
    const char *key;
    json_t *value;
    if (json_object_size(group) == 0)
        table_add_row(table, name, "none", NULL);
    json_object_foreach (group, key, value) {
        table_add_row(table, name, key, value_text(key, value), NULL);
        name = "";
    }
}

static void print_report(json_t *report) {
    json_t *table = table_create(), *value;
    const char *key, *group = "daemon";
    json_object_foreach (report, key, value) {
        if (!json_is_object(value) && !json_is_array(value)) {
            table_add_row(table, group, key, value_text(key, value), NULL);
            group = "";
        }
    }
    json_object_foreach (report, key, value) {
        if (json_is_object(value))
            add_group(table, key, value);
    }
    table_print(table, stdout);
    json_object_foreach (report, key, value) {
        if (json_is_array(value)) {
            printf("\n%s: %zu\n", key, json_array_size(value));
            print_records(value);
        }
    }
}

bool run_status(const struct options *options) {
    if (options->style.json && options->prometheus)
        return misuse("choose one of --json and --prometheus");
    json_t *report = session_report(options->endpoint);
    if (!report)
        return false;
    if (options->style.json)
        print_json_value(report);
    else if (options->prometheus)
        print_prometheus(report);
    else
        print_report(report);
    return true;
}
