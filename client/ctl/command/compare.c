/* gpujobctl compare A B: how far B's values are from A's. */
#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/table.h"
#include "client/ctl/checkpoint/values.h"
#include "client/ctl/command/commands.h"

#include <math.h>

enum { BLOCK_ELEMENTS = 1 << 18 };

struct difference {
    double largest, distance, norm; /* the last is A's */
};

struct comparison {
    const struct options *options;
    json_t *tensors, *only_in[2], *other_shape, *unchecked;
    struct difference whole;
    size_t too_far;
};

static double relative_error(struct difference difference) {
    return difference.distance == 0 ? 0 : difference.distance / difference.norm;
}

static json_t *number(double value) {
    return isfinite(value) ? json_real(value) : json_string(isnan(value) ? "nan" : "inf");
}

static json_t *describe(struct difference difference) {
    return json_pack("{s:o, s:o}", "largest_difference", number(difference.largest),
                     "relative_error", number(relative_error(difference)));
}

static bool reduce_to(double *result, gpujob_op op, const struct array *input,
                      const struct array *second) {
    gpujob_job job = {GPUJOB_REDUCE, op, .overflow = GPUJOB_OVERFLOW_IEEE,
                      .output = gpujob_plain(result, GPUJOB_F64, 1)};
    job.aux = second ? operand_of(second) : job.aux;
    return pipeline_run_one(job, NULL, input, NULL);
}

static bool measure_arrays(struct difference *difference, const struct array *a,
                           const struct array *b) {
    return reduce_to(&difference->largest, GPUJOB_MAXDIFF, a, b) &&
           (difference->largest == 0 || reduce_to(&difference->distance, GPUJOB_DIST, a, b)) &&
           reduce_to(&difference->norm, GPUJOB_NORM, a, NULL);
}

static void add_difference(struct difference *whole, struct difference part) {
    if (!isnan(whole->largest) && !(whole->largest > part.largest))
        whole->largest = part.largest;
    whole->distance = hypot(whole->distance, part.distance);
    whole->norm = hypot(whole->norm, part.norm);
}

/* Equal infinities, as in a mask, would differ by NaN, and their norm would hide every other
 * difference. So they become zeros, in copies of a block at a time. */
static bool measure_around_infinities(struct difference *whole, const struct array sides[2]) {
    uint64_t total = sides->shape.count, most = smaller(total, BLOCK_ELEMENTS);
    void *stored = scope_allocate(most, sizeof(double));
    double *wide[2] = {scope_allocate(most, sizeof(double)), scope_allocate(most, sizeof(double))};
    struct array a = {sides->name, GPUJOB_F64, .shape = shape_of_vector(most)}, b = a;
    *whole = (struct difference){0};
    if (!array_place_in_scratch(&a) || !array_place_in_scratch(&b))
        return false;
    for (uint64_t first = 0; first < total && !isnan(whole->largest); first += most) {
        uint64_t count = smaller(total - first, most);
        for (size_t side = 0; side < 2; side++)
            if (!array_read(&sides[side], first, count, stored) ||
                !session_run(gpujob_prepare_convert(gpujob_plain(wide[side], GPUJOB_F64, count),
                                                    gpujob_plain(stored, sides[side].type, count)),
                             NULL, sides[side].name))
                return false;
        for (uint64_t i = 0; i < count; i++)
            if (isinf(wide[0][i]) && wide[0][i] == wide[1][i])
                wide[0][i] = wide[1][i] = 0;
        struct difference part = {0};
        a.shape = b.shape = shape_of_vector(count);
        if (!array_write(&a, 0, count, wide[0]) || !array_write(&b, 0, count, wide[1]) ||
            !measure_arrays(&part, &a, &b))
            return false;
        add_difference(whole, part);
    }
    return true;
}

static bool measure(struct difference *difference, const struct tensor_values *one,
                    const struct tensor_values *other) {
    INNER_SCOPE;
    struct array sides[2];
    return one->scaled.shape.count == 0 ||
           (values_as_array(one, &sides[0]) && values_as_array(other, &sides[1]) &&
            measure_arrays(difference, &sides[0], &sides[1]) &&
            (!isnan(difference->largest) || measure_around_infinities(difference, sides)));
}

static bool add_name(json_t *list, const char *name) {
    json_array_append_new(list, json_string(name));
    return true;
}

/* Integers, such as a count of steps, would swamp the weights in the whole. */
static bool add_pair(struct comparison *comparison, const struct tensor_values *one,
                     const struct tensor_values *other) {
    struct difference found = {0};
    if (!shape_equals(one->scaled.shape, other->scaled.shape))
        return add_name(comparison->other_shape, one->label);
    if (one->scaled.codes->unknown_type || other->scaled.codes->unknown_type)
        return add_name(comparison->unchecked, one->label);
    if (!measure(&found, one, other))
        return false;
    json_t *row = json_pack("{s:s}", "name", one->label);
    json_object_update_new(row, describe(found));
    json_array_append_new(comparison->tensors, row);
    comparison->too_far += !(relative_error(found) <= comparison->options->tolerance.value);
    bool has_floats = one->scaled.scales || gpujob_type_is_float(one->scaled.codes->array.type);
    if (has_floats || found.distance != 0)
        add_difference(&comparison->whole, found);
    return true;
}

static bool check_pattern(const struct checkpoint_values sides[2], const char *option,
                          const char *pattern) {
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < sides[side].count; i++)
            if (matches(pattern, sides[side].items[i].label))
                return true;
    return refuse(
        "%s '%s' matches no tensor on either side; a pattern covers the whole name, as in '*.bias'",
        option, pattern);
}

static bool compare(struct comparison *comparison, const struct checkpoint_values sides[2]) {
    const struct options *options = comparison->options;
    for (size_t i = 0; i < options->only.count; i++)
        if (!check_pattern(sides, "--only", options->only.items[i]))
            return false;
    for (size_t i = 0; i < options->except.count; i++)
        if (!is_file_pattern(options->except.items[i]) &&
            !check_pattern(sides, "--except", options->except.items[i]))
            return false;
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < sides[side].count; i++) {
            const struct tensor_values *item = &sides[side].items[i];
            const struct tensor_values *twin = values_find(&sides[!side], item->label);
            if (!is_chosen(item->label, options))
                continue;
            if (!twin)
                add_name(comparison->only_in[side], item->label);
            else if (side == 0 && !add_pair(comparison, item, twin))
                return false;
        }
    }
    return true;
}

static const char *figure_in(const json_t *row, const char *key) {
    const json_t *value = json_object_get(row, key);
    return json_is_real(value) ? scope_print("%.6g", json_real_value(value))
                               : json_string_value(value);
}

static void add_row(json_t *table, const char *name, const json_t *row) {
    table_add_row(table, name, figure_in(row, "largest_difference"),
                  figure_in(row, "relative_error"), NULL);
}

static void print_names(const char *heading, const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        print_escaped(stdout,
                      scope_print("%s: %s", heading, json_string_value(json_array_get(names, i))));
        putchar('\n');
    }
}

static void print_comparison(const struct comparison *comparison) {
    const struct options *options = comparison->options;
    json_t *whole = scope_json(describe(comparison->whole)), *row;
    if (options->style.json) {
        print_json_value(scope_json(json_pack(
            "{s:O, s:O, s:O, s:O, s:O, s:O}", "tensors", comparison->tensors, "whole", whole,
            "only_in_a", comparison->only_in[0], "only_in_b", comparison->only_in[1], "other_shape",
            comparison->other_shape, "unchecked", comparison->unchecked)));
        return;
    }
    json_t *table = table_create();
    size_t i;
    table_add_row(table, "name", "largest_difference", "relative_error", NULL);
    json_array_foreach (comparison->tensors, i, row)
        add_row(table, json_string_value(json_object_get(row, "name")), row);
    add_row(table, "(whole)", whole);
    table_print(table, stdout);
    for (i = 0; i < 2; i++)
        print_names(scope_print("only in %s", options->arguments.items[i]), comparison->only_in[i]);
    print_names("of different shapes", comparison->other_shape);
    print_names("of an unknown type, and unchecked", comparison->unchecked);
}

static bool check_tolerance(const struct comparison *comparison) {
    size_t compared = json_array_size(comparison->tensors);
    size_t unmatched = json_array_size(comparison->only_in[0]) +
                       json_array_size(comparison->only_in[1]) +
                       json_array_size(comparison->other_shape);
    if (comparison->options->tolerance.given && (comparison->too_far || unmatched))
        return fail_with(
            EXIT_BAD_VALUES,
            "%zu of %zu tensors differ by more than the tolerance, and %zu have no match",
            comparison->too_far, compared, unmatched);
    return compared > 0 || refuse("no tensor is on both sides, so nothing was compared");
}

static bool open_side(struct checkpoint_values *values, const struct source *source) {
    if (source_is_checkpoint(source))
        return values_of_checkpoint(values, source->checkpoint);
    if (!values_of_checkpoint(values, checkpoint_of_array("array", &source->array)))
        return false;
    return !source->tensor || scaled_find(source->model, source->tensor, &values->items->scaled);
}

bool run_compare(const struct options *options) {
    struct reading reading = source_reading(options);
    struct source sources[2];
    struct checkpoint_values sides[2];
    reading.type_is_shared = reading.except_is_shared = true;
    if (!session_connect(options->endpoint) ||
        !source_open(&sources[0], options->arguments.items[0], &reading) ||
        !source_open(&sources[1], options->arguments.items[1], &reading) ||
        !open_side(&sides[0], &sources[0]) || !open_side(&sides[1], &sources[1]))
        return false;
    struct comparison comparison = {options,
                                    scope_json(json_array()),
                                    {scope_json(json_array()), scope_json(json_array())},
                                    scope_json(json_array()),
                                    .unchecked = scope_json(json_array())};
    /* An array has no name to match by. */
    bool is_one_pair = !source_is_checkpoint(&sources[0]) || !source_is_checkpoint(&sources[1]);
    for (size_t i = 0; is_one_pair && i < 2; i++)
        if (sides[i].count != 1)
            return refuse(
                "%s holds %zu tensors, and the other side is one array; choose one with %s:NAME",
                sources[i].path, sides[i].count, sources[i].path);
    if (is_one_pair
            ? !add_pair(&comparison, sides[0].items, sides[1].items)
            : !values_split_stacks(&sides[0], &sides[1]) ||
                  !values_split_stacks(&sides[1], &sides[0]) || !compare(&comparison, sides))
        return false;
    print_comparison(&comparison);
    return check_tolerance(&comparison);
}
