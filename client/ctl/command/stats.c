#include "client/ctl/command/stats.h"

#include "client/ctl/base/output.h"
#include "client/ctl/base/scope.h"
#include "client/ctl/base/table.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/stream/pipeline.h"

#include <inttypes.h>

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

static void print_array(FILE *stream, const struct row *row, bool json) {
    char fields[STATS_FIELDS][GPUJOB_NUMBER_TEXT_SIZE];
    if (json) {
        fputc('{', stream);
        print_stats_members(stream, &row->stats, row->type);
        fputs("}\n", stream);
        return;
    }
    format_stats(fields, &row->stats, row->type, false);
    for (size_t i = 0; i < STATS_FIELDS; i++)
        fprintf(stream, "%-11s %s\n", STATS_NAMES[i], fields[i]);
}

static void print_tensors_as_json(FILE *stream, const struct stats_report *report) {
    fputs("{\"tensors\": [", stream);
    for (size_t i = 0; i < report->count; i++) {
        const struct row *row = &report->rows[i];
        fprintf(stream, "%s\n  {\"name\": ", i ? "," : "");
        print_json_string(stream, row->name);
        fprintf(stream, ", \"type\": \"%s\", \"shape\": %s, ", gpujob_type_name(row->type),
                shape_text(row->shape));
        print_stats_members(stream, &row->stats, row->type);
        fputc('}', stream);
    }
    fputs("\n], \"unchecked\": ", stream);
    json_dumpf(report->unchecked, stream, JSON_ENSURE_ASCII);
    fputs("}\n", stream);
}

static void print_results_as_json(FILE *stream, const struct stats_report *report) {
    fprintf(stream, "{\"shape\": %s, \"results\": [", shape_text(report->results));
    for (size_t i = 0; i < report->count; i++) {
        fprintf(stream, "%s\n  {", i ? "," : "");
        print_stats_members(stream, &report->rows[i].stats, report->rows[i].type);
        fputc('}', stream);
    }
    fputs("\n]}\n", stream);
}

static void print_table(FILE *stream, const struct stats_report *report) {
    json_t *table = table_create();
    if (report->is_checkpoint)
        table_add_row(table, "name", "type", "shape", NULL);
    else
        table_add_row(table, "index", NULL);
    for (size_t field = 0; field < STATS_FIELDS; field++)
        table_add_cell(table, STATS_NAMES[field]);
    for (size_t i = 0; i < report->count; i++) {
        const struct row *row = &report->rows[i];
        char fields[STATS_FIELDS][GPUJOB_NUMBER_TEXT_SIZE];
        format_stats(fields, &row->stats, row->type, report->is_checkpoint);
        table_add_row(table, row->name, NULL);
        if (report->is_checkpoint) {
            table_add_cell(table, gpujob_type_name(row->type));
            table_add_cell(table, shape_text(row->shape));
        }
        for (size_t field = 0; field < STATS_FIELDS; field++)
            table_add_cell(table, fields[field]);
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
        print_array(stream, &report->rows[0], json);
    else if (!json)
        print_table(stream, report);
    else if (report->is_checkpoint)
        print_tensors_as_json(stream, report);
    else
        print_results_as_json(stream, report);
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
