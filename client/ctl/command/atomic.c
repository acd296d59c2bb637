#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/command/commands.h"
#include "client/ctl/format/text_cell.h"
#include "client/ctl/operand/sink.h"
#include "client/ctl/stream/pipeline.h"
#include "client/ctl/stream/resident.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct atomic_plan {
    const struct options *options;
    gpujob_job job;
    struct source target, index;
    struct sink output, old;
    bool has_output, has_old;
    gpujob_result rounding; /* of --value */
};

static bool check_options(const struct options *options, gpujob_op *op) {
    if (!options->op || !options->index)
        return misuse("atomic needs --op OP and --index INDICES");
    if (gpujob_parse_op(options->op, GPUJOB_ATOMIC, op) != GPUJOB_OK)
        return misuse("--op: %s", gpujob_error()->message);
    if (!options->value == !options->values)
        return misuse("atomic needs either --value V or --values VALUES");
    if (!!options->expected + !!options->expected_values != (*op == GPUJOB_CAS))
        return misuse("cas, and no other operation, needs either --expected V or "
                      "--expected-values VALUES");
    if (options->flow && !options->axes.count)
        return misuse("--flow applies to binning, with --range or --edges");
    if (options->axes.count && (options->fetch || *op == GPUJOB_CAS))
        return misuse("binning cannot fetch: a point that is left out has no old value");
    if (options->form.columns && !options->values)
        return misuse("--column applies to --values; choose other columns with FILE:COLUMNS");
    const char *target = options->arguments.items[0];
    const char *output = options->output ? options->output : is_named(target) ? "" : "-";
    return !options->fetch ||
           (strcmp(options->fetch, output) != 0 && !same_file(options->fetch, output) &&
            strcmp(options->fetch, target) != 0 && !same_file(options->fetch, target)) ||
           misuse("--fetch %s would clash with the updated array; give each its own place",
                  options->fetch);
}

static struct reading reading_of(const struct options *options) {
    struct reading reading = source_reading(options);
    reading.type_is_shared = true;
    reading.form.columns = NULL;
    reading.form.lacks_column_option = true;
    return reading;
}

static bool open_array(struct source *source, const char *argument, struct reading reading,
                       const struct options *options) {
    return source_open(source, argument, &reading) && source_narrow_to_array(source) &&
           source_check_output(source, options->output) &&
           source_check_output(source, options->fetch);
}

/* An addend is not rounded to the target's type: it takes the first type that holds it exactly. */
static bool parse_addend(struct atomic_plan *update, const char *text) {
    static const gpujob_type TYPES[] = {GPUJOB_F64, GPUJOB_I64, GPUJOB_U64};
    gpujob_array *addend = &update->job.input;
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        gpujob_job parsing = {.output.type = TYPES[i]};
        bool exact = false;
        *addend = gpujob_scalar(TYPES[i], 0);
        if (gpujob_parse_number(text, &parsing, &addend->bits, NULL, &exact) == GPUJOB_OK && exact)
            return true;
    }
    gpujob_type type = update->target.array.type;
    return parse_scalar("--value", text, (gpujob_job){.output.type = GPUJOB_F64}, addend, NULL,
                        NULL) &&
           (gpujob_type_is_float(type) || refuse("--value %s is not a whole number that can be "
                                                 "added to %s",
                                                 text, gpujob_type_name(type)));
}

/* A transposed table would have as many values as the job needs. */
static bool check_rows(const struct atomic_plan *update, const struct array *values) {
    uint64_t width = update->job.inner, trailing = 1;
    for (size_t axis = values->shape.rank; axis && trailing < width;)
        trailing *= values->shape.sizes[--axis];
    return values->shape.rank < 2 || !width || trailing == width ||
           refuse("%s: its shape is %s, and rows for %s need [n, %" PRIu64 "]", values->name,
                  shape_text(values->shape), update->target.array.name, width);
}

static bool load_values(struct atomic_plan *update) {
    const struct options *options = update->options;
    if (options->values) {
        struct reading reading = reading_of(options);
        reading.form.columns = options->form.columns;
        struct source values;
        return open_array(&values, options->values, reading, options) &&
               check_rows(update, &values.array) &&
               resident_load(&update->job.input, &values.array);
    }
    bool stays_unrounded =
        update->job.op == GPUJOB_ADD || options->round == GPUJOB_ROUND_STOCHASTIC;
    bool may_be_bits =
        is_bit_pattern(options->value) ||
        (gpujob_type_is_float(update->target.array.type) && cell_is_hexadecimal(options->value));
    if (stays_unrounded && !may_be_bits)
        return parse_addend(update, options->value);
    gpujob_job parsing = options_job(options, GPUJOB_ATOMIC);
    parsing.output.type = update->target.array.type;
    return parse_scalar("--value", options->value, parsing, &update->job.input, &update->rounding,
                        NULL);
}

/* cas compares bits, so text is read straight into the target's type. */
static bool load_expected(struct atomic_plan *update) {
    const struct options *options = update->options;
    struct reading reading = reading_of(options);
    reading.type = update->target.array.type;
    struct source expected;
    if (options->expected_values)
        return open_array(&expected, options->expected_values, reading, options) &&
               resident_load(&update->job.aux, &expected.array);
    bool exact = true;
    return !options->expected ||
           (parse_scalar("--expected", options->expected, (gpujob_job){.output.type = reading.type},
                         &update->job.aux, NULL, &exact) &&
            (exact || gpujob_type_is_float(reading.type) ||
             refuse("--expected %s is not a whole number", options->expected)));
}

static bool parse_range(const char *text, gpujob_bin_axis *axis) {
    char *colon, *end = NULL;
    axis->low = strtod(text, &colon);
    if (colon > text && *colon == ':')
        axis->high = strtod(colon + 1, &end);
    return (end && end > colon + 1 && !*end) || misuse("--range %s: it must be LO:HI", text);
}

/* Appends the edges of an axis to the job's aux. */
static bool load_edges(struct atomic_plan *update, const char *argument, size_t axis,
                       uint64_t bins) {
    struct reading reading = {.type = GPUJOB_F64, .type_is_shared = true};
    struct source source;
    gpujob_array *aux = &update->job.aux;
    if (!open_array(&source, argument, reading, update->options))
        return false;
    if (source.array.shape.count != bins + 1)
        return refuse("%s: it has %" PRIu64 " edges, and axis %zu of %s needs %" PRIu64 "%s",
                      source.array.name, source.array.shape.count, axis, update->target.array.name,
                      bins + 1, update->options->flow ? ", with its two flow bins" : "");
    double *longer = scope_allocate(aux->count + bins + 1, sizeof *longer);
    gpujob_job widening = {GPUJOB_CONVERT,
                           .output = gpujob_plain(longer + aux->count, GPUJOB_F64, bins + 1)};
    memcpy(longer, aux->data, aux->count * sizeof *longer);
    *aux = gpujob_plain(longer, GPUJOB_F64, aux->count + bins + 1);
    update->job.length = update->options->axes.count;
    return pipeline_run_one(widening, NULL, &source.array, NULL);
}

static bool describe_axes(struct atomic_plan *update) {
    const struct axis_options *given = &update->options->axes;
    const struct array *target = &update->target.array;
    uint64_t flow_bins = update->options->flow ? 2 : 0;
    gpujob_bin_axis *axes = scope_allocate(given->count, sizeof *axes);
    for (size_t i = 0; i < given->count; i++) {
        if (flow_bins && target->shape.sizes[i] <= flow_bins)
            return refuse("%s: its shape is %s, and with --flow each axis needs 3 places or more",
                          target->name, shape_text(target->shape));
        axes[i] = (gpujob_bin_axis){NAN, NAN, (double)(target->shape.sizes[i] - flow_bins)};
        if (!given->items[i].has_edges && !parse_range(given->items[i].text, &axes[i]))
            return false;
    }
    gpujob_job *job = &update->job;
    gpujob_job binning =
        gpujob_prepare_bin(job->op, job->output, job->index, axes, given->count, job->input);
    job->aux = binning.aux;
    job->flags |= binning.flags | (flow_bins ? GPUJOB_FLOW : 0);
    for (size_t i = 0; i < given->count; i++)
        if (given->items[i].has_edges &&
            !load_edges(update, given->items[i].text, i, (uint64_t)axes[i].bins))
            return false;
    return true;
}

static bool prepare_bins(struct atomic_plan *update) {
    const struct array *target = &update->target.array, *points = &update->index.array;
    size_t rank = update->options->axes.count;
    if (update->options->rows ? rank > target->shape.rank : rank != target->shape.rank)
        return misuse("%s has the shape %s, and needs one --range or --edges for each axis",
                      target->name, shape_text(target->shape));
    if (points->shape.rank > 1 && points->shape.sizes[points->shape.rank - 1] != rank)
        return refuse("%s: its shape is %s, and points for %s need [n, %zu]", points->name,
                      shape_text(points->shape), target->name, rank);
    bool has_shape = !has_extension(update->index.path, ".bin");
    if (has_shape && points->shape.rank == 1 && rank > 1 && points->shape.count > rank)
        return refuse("%s: points for %s need %zu columns", points->name, target->name, rank);
    return describe_axes(update);
}

/* A row is all that lies along the axes that an index or a point does not give. */
static bool prepare_rows(struct atomic_plan *update) {
    const struct array *target = &update->target.array;
    size_t given = update->options->axes.count ? update->options->axes.count : 1;
    update->job.inner = 1;
    for (size_t axis = given; axis < target->shape.rank; axis++)
        update->job.inner *= target->shape.sizes[axis];
    return update->job.inner || refuse("%s: its shape is %s, so its rows are empty", target->name,
                                       shape_text(target->shape));
}

/* Rows of coordinates, as numpy.argwhere gives, would all be in range as flat indices. */
static bool check_indices_are_flat(const struct atomic_plan *update) {
    const struct array *target = &update->target.array, *index = &update->index.array;
    return update->options->rows || target->shape.rank < 2 || index->shape.rank != 2 ||
           index->shape.sizes[1] != target->shape.rank ||
           refuse("%s: its shape %s suggests a column for each axis of %s, but indices are flat "
                  "and row-major; give them as a vector, or bin with --range",
                  index->name, shape_text(index->shape), target->name);
}

static bool open_inputs(struct atomic_plan *update) {
    const struct options *options = update->options;
    struct reading indices = reading_of(options);
    indices.type = options->index_type   ? options->index_type
                   : options->axes.count ? GPUJOB_F64
                                         : GPUJOB_I64;
    if (has_extension(options->index, ".bin") && !options->index_type)
        return misuse("%s: raw indices need --index-type", options->index);
    return open_array(&update->target, options->arguments.items[0], reading_of(options), options) &&
           open_array(&update->index, options->index, indices, options) &&
           (options->axes.count ? prepare_bins(update) : check_indices_are_flat(update)) &&
           (!options->rows || prepare_rows(update)) && load_values(update) &&
           load_expected(update) && resident_load(&update->job.index, &update->index.array) &&
           resident_load(&update->job.output, &update->target.array);
}

/* They are opened before the job, so that a bad path cannot leave a named buffer changed. */
static bool open_outputs(struct atomic_plan *update) {
    const struct options *options = update->options;
    const struct array *target = &update->target.array;
    bool is_cas = update->job.op == GPUJOB_CAS;
    struct array old = {"the old values", target->type, .shape = update->index.array.shape};
    if (options->rows) {
        uint64_t sizes[] = {old.shape.count, update->job.inner};
        if (!shape_make(&old.shape, COUNT_OF(sizes), sizes))
            return refuse("%s: its rows make too many updates", update->index.array.name);
    }
    update->has_output = !target->buffer || options->output;
    if (target->buffer && is_named(options->output))
        return misuse("%s is updated in place; copy it afterwards with convert", target->name);
    update->has_old = options->fetch || (is_cas && !update->has_output);
    if (update->has_output && !sink_open(&update->output, options->output, target->type,
                                         target->shape, options->style, &update->target))
        return false;
    if (update->has_old &&
        !sink_open(&update->old, options->fetch, old.type, old.shape, options->style, NULL))
        return false;
    return (!update->has_old && !is_cas) ||
           resident_reserve(&update->job.fetch, update->has_old ? &update->old.array : &old);
}

static bool write_target(struct atomic_plan *update) {
    const struct array *output = &update->output.array;
    gpujob_array updated = update->job.output, copy;
    if (!update->target.array.buffer && !output->buffer)
        return resident_store(updated, output);
    return resident_reserve(&copy, output) && session_copy(copy, updated, output->name) &&
           resident_store(copy, output);
}

/* With --json, one object is printed: that of whichever array goes to standard output. */
static bool commit_outputs(struct atomic_plan *update, const gpujob_result *tallies) {
    const struct options *options = update->options;
    bool old_is_printed = update->has_old && is_standard_output(options->fetch);
    if ((update->has_old && !resident_store(update->job.fetch, &update->old.array)) ||
        (update->has_output && !write_target(update)) ||
        (update->has_old && !sink_commit(&update->old, old_is_printed ? tallies : NULL)))
        return false;
    if (update->has_output)
        return sink_commit(&update->output, old_is_printed ? NULL : tallies);
    return old_is_printed || report_tallies(&update->target.array, options->style, tallies);
}

bool run_atomic(const struct options *options) {
    struct atomic_plan update = {.options = options, .job = options_job(options, GPUJOB_ATOMIC)};
    update.job.flags =
        (options->relaxed ? GPUJOB_RELAXED : 0) | (options->skip_nan ? GPUJOB_SKIP_NAN : 0);
    gpujob_result tallies;
    if (!check_options(options, &update.job.op) || !session_connect(options->endpoint) ||
        !open_inputs(&update) || !open_outputs(&update) ||
        !session_run(update.job, &tallies, update.target.array.name))
        return false;
    gpujob_result_merge(&tallies, &update.rounding, &update.job);
    if (commit_outputs(&update, &tallies))
        return true;
    if (update.target.array.buffer)
        note("%s was updated, although what follows failed", update.target.array.name);
    return false;
}
