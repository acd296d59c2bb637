#include "client/ctl/operand/sink.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/checkpoint/settings.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/format/npy.h"

static bool open_named(struct sink *sink, const char *path) {
    const struct array *result = &sink->array, *named = &sink->named;
    if (!array_open_named(&sink->named, path))
        return false;
    if (named->type != result->type || named->shape.count != result->shape.count ||
        (named->shape.rank > 1 && result->shape.rank > 1 &&
         !shape_equals(named->shape, result->shape)))
        return refuse("%s is %s of %s, and the result is %s of %s", path, shape_text(named->shape),
                      gpujob_type_name(named->type), shape_text(result->shape),
                      gpujob_type_name(result->type));
    return array_place_on_device(&sink->array);
}

static bool open_file(struct sink *sink, const char *path) {
    if (!(sink->output = output_create_file(path, array_bytes(&sink->array))))
        return false;
    sink->array.file = sink->output->file;
    return true;
}

static bool write_safetensors_header(struct sink *sink, const struct source *origin) {
    struct tensor tensor = {"data", .array = sink->array};
    struct safetensors contents = {sink->array.file, .tensors = &tensor, .count = 1};
    if (origin && origin->tensor) {
        tensor.name = origin->tensor->name;
        contents.metadata = origin->model->shards[0].contents.metadata;
        settings_remove_quantization(contents.metadata);
    }
    bool written = safetensors_write_header(&contents);
    sink->array = tensor.array;
    return written;
}

static bool open_text(struct sink *sink, const char *path) {
    if (!check_output_not_foreign(path))
        return false;
    if (strcasestr(path, ".safetensors:"))
        return misuse("%s: an output is a whole file, not a tensor in one", path);
    if (has_extension(path, ".csv"))
        sink->style.delimiter = ',';
    if (has_extension(path, ".tsv"))
        sink->style.delimiter = '\t';
    sink->is_text = true;
    return open_file(sink, path) && array_place_in_scratch(&sink->array);
}

bool sink_open(struct sink *sink, const char *path, gpujob_type type, struct shape shape,
               struct print_style style, const struct source *origin) {
    *sink = (struct sink){.array = {path, type, shape}, .style = style};
    if (is_standard_output(path)) {
        sink->array.name = "standard output";
        sink->is_text = true;
        return array_place_in_scratch(&sink->array);
    }
    if (is_named(path))
        return open_named(sink, path);
    if (origin && !source_check_output(origin, path))
        return false;
    if (has_extension(path, ".npy"))
        return npy_check_type(path, type) && open_file(sink, path) &&
               npy_write_header(&sink->array);
    if (has_extension(path, ".safetensors"))
        return open_file(sink, path) && write_safetensors_header(sink, origin);
    if (has_extension(path, ".bin"))
        return open_file(sink, path) && file_reserve(&sink->array.file, array_bytes(&sink->array));
    return open_text(sink, path);
}

bool report_tallies(const struct array *result, struct print_style style,
                    const gpujob_result *tallies) {
    if (style.json)
        return print_json(stdout, result, style, tallies, false);
    note_tallies(tallies);
    return true;
}

static bool print_text(const struct sink *sink, const gpujob_result *tallies) {
    FILE *stream = sink->output ? file_stream(&sink->output->file, "w") : stdout;
    const char *name = sink->array.name;
    struct print_style style = sink->style;
    if (sink->output)
        style.json = has_extension(name, ".json");
    return stream &&
           (style.json ? print_json(stream, &sink->array, style, tallies, true)
                       : print_values(stream, &sink->array, style)) &&
           stream_flush(stream, name);
}

bool sink_commit(struct sink *sink, const gpujob_result *tallies) {
    const struct array *result = &sink->array, *named = &sink->named;
    uint64_t count = result->shape.count;
    if (sink->is_text && !print_text(sink, tallies ? tallies : &(gpujob_result){0}))
        return false;
    if (sink->output && !output_commit(sink->output))
        return false;
    if (named->buffer &&
        !session_copy(array_slice(named, 0, count), array_slice(result, 0, count), named->name))
        return false;
    bool printed_as_json = sink->style.json && !sink->output && !named->buffer;
    return !tallies || printed_as_json || report_tallies(result, sink->style, tallies);
}
