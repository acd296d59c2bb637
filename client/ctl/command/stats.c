#include "client/ctl/command/stats.h"

#include "client/ctl/base/output.h"
#include "client/ctl/base/scope.h"
#include "client/ctl/base/table.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/stream/pipeline.h"

#include <inttypes.h>
#include <math.h>

/* The members of gpujob_stats, in the order shown. The extremes' type follows from the input's. */
#define FIELD(name, type)                                                                          \
    { #name, offsetof(gpujob_stats, name), type }
static const struct stats_field {
    const char *name;
    size_t offset;
    gpujob_type type;
} FIELDS[] = {FIELD(count, GPUJOB_U64),      FIELD(min, GPUJOB_NO_TYPE), FIELD(max, GPUJOB_NO_TYPE),
              FIELD(mean, GPUJOB_F64),       FIELD(std, GPUJOB_F64),     FIELD(nans, GPUJOB_U64),
              FIELD(infinities, GPUJOB_U64), FIELD(zeros, GPUJOB_U64)};

struct row {
    const char *name;
    gpujob_type type;
    struct shape shape;
    gpujob_stats stats;
};

struct stats_report {
    const char *subject;
    struct row *rows;
    size_t count;
    bool is_checkpoint;
    json_t *unchecked;    /* the names of its tensors and files that are not read */
    struct shape results; /* of an array: a row for each */
    struct pipeline pipeline;
};

/* As many digits as it takes, or six if `brief`; "null" where there is no value. It lasts until the
 * next call. */
static const char *field_text(const struct row *row, size_t field, bool brief) {
    static char text[GPUJOB_NUMBER_TEXT_SIZE];
    const gpujob_stats *stats = &row->stats;
    gpujob_type own = FIELDS[field].type,
                type = own ? own : gpujob_result_type(GPUJOB_SUM, row->type);
    union {
        uint64_t bits;
        double real;
    } value;
    memcpy(&value, (const char *)stats + FIELDS[field].offset, sizeof value);
    if ((!own && stats->count <= stats->nans + stats->infinities) ||
        (type == GPUJOB_F64 && isnan(value.real)))
        return "null";
    if (type == GPUJOB_F64 && brief)
        snprintf(text, sizeof text, "%.6g", value.real);
    else
        gpujob_format_number(text, type, value.bits);
    return text;
}

static void print_row_as_json(FILE *stream, const struct row *row, bool is_tensor) {
    fputc('{', stream);
    if (is_tensor) {
        json_auto_t *name = json_string(row->name);
        fputs("\"name\": ", stream);
        json_dumpf(name ? name : json_null(), stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        fprintf(stream, ", \"type\": \"%s\", \"shape\": %s, ", gpujob_type_name(row->type),
                shape_text(row->shape));
    }
    for (size_t field = 0; field < COUNT_OF(FIELDS); field++) {
        fprintf(stream, "%s\"%s\": ", field ? ", " : "", FIELDS[field].name);
        print_json_number(stream, field_text(row, field, false));
    }
    fputc('}', stream);
}

static void print_lone_row(FILE *stream, const struct row *row, bool json) {
    if (json) {
        print_row_as_json(stream, row, false);
        fputc('\n', stream);
    }
    for (size_t field = 0; !json && field < COUNT_OF(FIELDS); field++)
        fprintf(stream, "%-11s %s\n", FIELDS[field].name, field_text(row, field, false));
}

static void print_rows_as_json(FILE *stream, const struct stats_report *report) {
    if (report->is_checkpoint)
        fputs("{\"tensors\": [", stream);
    else
        fprintf(stream, "{\"shape\": %s, \"results\": [", shape_text(report->results));
    for (size_t i = 0; i < report->count; i++) {
        fputs(i ? ",\n  " : "\n  ", stream);
        print_row_as_json(stream, &report->rows[i], report->is_checkpoint);
    }
    fputs(report->is_checkpoint ? "\n], \"unchecked\": " : "\n]", stream);
    if (report->is_checkpoint)
        json_dumpf(report->unchecked, stream, JSON_ENSURE_ASCII);
    fputs("}\n", stream);
}

static void print_table(FILE *stream, const struct stats_report *report) {
    json_t *table = table_create();
    if (report->is_checkpoint)
        table_add_row(table, "name", "type", "shape", NULL);
    else
        table_add_row(table, "index", NULL);
    for (size_t field = 0; field < COUNT_OF(FIELDS); field++)
        table_add_cell(table, FIELDS[field].name);
    for (const struct row *row = report->rows; row < report->rows + report->count; row++) {
        if (report->is_checkpoint)
            table_add_row(table, row->name, gpujob_type_name(row->type), shape_text(row->shape),
                          NULL);
        else
            table_add_row(table, row->name, NULL);
        for (size_t field = 0; field < COUNT_OF(FIELDS); field++)
            table_add_cell(table, field_text(row, field, report->is_checkpoint));
    }
    table_print(table, stream);
}

static bool print_report(const struct stats_report *report, const struct options *options) {
    const char *path = options->output;
    struct output *output = NULL;
    FILE *stream = stdout;
    bool json = options->style.json;
    if (!is_standard_output(path)) {
        if (is_named(path) || promises_array_format(path))
            return misuse("%s: stats are written as aligned text or JSON", path);
        if (!(output = output_create_file(path, 0)) || !(stream = file_stream(&output->file, "w")))
            return false;
        json |= has_extension(path, ".json");
    }
    if (!report->is_checkpoint && !report->results.rank)
        print_lone_row(stream, report->rows, json);
    else
        (json ? print_rows_as_json : print_table)(stream, report);
    return !output || (stream_flush(stream, path) && output_commit(output));
}

static bool check_finite(const struct stats_report *report) {
    uint64_t checked = 0;
    size_t bad = 0;
    for (size_t i = 0; i < report->count; i++) {
        const gpujob_stats *stats = &report->rows[i].stats;
        checked += stats->count;
        if (!stats->nans && !stats->infinities)
            continue;
        note("%s%s: %" PRIu64 " NaN and %" PRIu64 " infinite among %" PRIu64 " values",
             report->results.rank ? "index " : "", report->rows[i].name, stats->nans,
             stats->infinities, stats->count);
        bad++;
    }
    if (bad && !report->is_checkpoint)
        return fail_with(EXIT_BAD_VALUES, "not every value is finite");
    if (bad)
        return fail_with(EXIT_BAD_VALUES, "%s: NaN or infinity in %zu of %zu tensors",
                         report->subject, bad, report->count);
    return checked > 0 ||
           refuse("%s: there are no values, so nothing was checked", report->subject);
}

static bool deliver(const struct stats_report *report, const struct options *options) {
    return print_report(report, options) && (!options->require_finite || check_finite(report));
}

bool report_array_stats(const struct source *source, gpujob_type type, const gpujob_stats *stats,
                        struct shape results, const struct options *options) {
    struct stats_report report = {source->array.name,
                                  scope_allocate(results.count, sizeof(struct row)), results.count,
                                  .results = results};
    for (size_t i = 0; i < report.count; i++)
        report.rows[i] = (struct row){results.rank ? scope_print("%zu", i) : report.subject, type,
                                      .stats = stats[i]};
    return source_check_output(source, options->output) && deliver(&report, options);
}

static void add_unchecked(struct stats_report *report, const char *name, const char *reason) {
    note("%s is unchecked: %s", name, reason);
    json_array_append_new(report->unchecked, json_string(name));
}

static void add_unread_files(struct stats_report *report, const struct folder *folder) {
    for (; folder; folder = folder->next)
        for (const struct folder_entry *entry = folder->entries;
             entry < folder->entries + folder->count; entry++)
            if (entry->is_weights && entry->kind != ENTRY_SHARD)
                add_unchecked(report, scope_print("%s%s", folder->prefix, entry->name),
                              entry->reason ? entry->reason : "its format is not read");
}

/* Each with the job that fills it. */
static void add_rows(struct stats_report *report, const struct model *model, gpujob_job job,
                     const struct options *options) {
    for (size_t i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = model->tensors[i];
        const char *name = model_label(model, tensor->name);
        if (!is_chosen(name, options))
            continue;
        if (tensor->unknown_type) {
            add_unchecked(report, name,
                          scope_print("its type, %.40s, is not known", tensor->unknown_type));
            continue;
        }
        struct row *row = &report->rows[report->count++];
        *row = (struct row){name, tensor->array.type, .shape = tensor->array.shape};
        job.output = gpujob_stats_array(&row->stats);
        job.length = row->shape.count;
        pipeline_add(&report->pipeline, job, NULL, &tensor->array);
    }
}

bool report_checkpoint_stats(const struct checkpoint *checkpoint, gpujob_job job,
                             const struct options *options) {
    size_t most = checkpoint->tensor_count;
    struct stats_report report = {checkpoint->path, scope_allocate(most, sizeof(struct row)),
                                  .is_checkpoint = true, .unchecked = scope_json(json_array())};
    if (!checkpoint_check_patterns(checkpoint, options->only, options->except))
        return false;
    add_unread_files(&report, checkpoint->folders);
    for (size_t i = 0; i < checkpoint->model_count; i++)
        add_rows(&report, &checkpoint->models[i], job, options);
    return pipeline_run(&report.pipeline, NULL) && deliver(&report, options);
}
