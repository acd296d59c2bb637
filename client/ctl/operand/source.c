#include "client/ctl/operand/source.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/format/fortran.h"
#include "client/ctl/format/npy.h"

#include <inttypes.h>
#include <unistd.h>

static bool exists(const char *path) { return strcmp(path, "-") == 0 || access(path, F_OK) == 0; }

/* A colon may also be part of a file's name. Returns the selector, or NULL. */
static const char *split_selector(const char *argument, const char **path) {
    *path = argument;
    if (exists(argument))
        return NULL;
    for (const char *colon = argument; (colon = strchr(colon, ':')); colon++) {
        const char *prefix = scope_print("%.*s", (int)(colon - argument), argument);
        if (exists(prefix) || has_extension(prefix, ".safetensors")) {
            *path = prefix;
            return colon + 1;
        }
    }
    return NULL;
}

static bool open_raw(struct array *array, gpujob_type type) {
    if (!type)
        return misuse("%s: raw bytes need --type", array->name);
    size_t size = gpujob_type_size(type);
    array->type = type;
    array->shape = shape_of_vector(array->file.size / size);
    return array->file.size % size == 0 ||
           refuse("%s: truncated, or not %s: %" PRIu64 " bytes are not a multiple of %zu",
                  array->name, gpujob_type_name(type), array->file.size, size);
}

static bool open_npy(struct array *array, const struct reading *reading) {
    bool fortran_order = false;
    return npy_read_header(array, reading->type, &fortran_order) &&
           (!fortran_order || reading->any_order || fortran_reorder(array));
}

static bool open_text(struct source *source, const struct reading *reading, const char *columns) {
    struct text_form form = reading->form;
    form.columns = columns;
    gpujob_job job = reading->type ? (gpujob_job){.output.type = reading->type} : reading->text_job;
    bool is_default = !job.output.type;
    if (is_default)
        job.output.type = GPUJOB_F64;
    enum text_exactness exactness = is_default ? TEXT_EXACT_INTEGERS : TEXT_ROUNDED;
    if (!job.kind && !gpujob_type_is_float(job.output.type))
        exactness = TEXT_EXACT;
    source->is_text = true;
    return text_read(&source->array, &form, &job, exactness, &source->tallies);
}

static bool choose_tensor(struct source *source, const char *name) {
    if (!(source->tensor = checkpoint_find(source->checkpoint, name, &source->model)))
        return refuse("%s has no tensor %s; `submit reduce --op stats` lists them", source->path,
                      name);
    source->array = source->tensor->array;
    return !source->tensor->unknown_type ||
           refuse("%s: its type, %.40s, is not one that gpujob reads", source->array.name,
                  source->tensor->unknown_type);
}

static bool open_checkpoint(struct source *source, const struct reading *reading,
                            const char *name) {
    source->checkpoint = checkpoint_open(source->path, reading->except, reading->except_is_shared);
    return source->checkpoint && (!name || choose_tensor(source, name));
}

static bool open_file(struct source *source, const struct reading *reading, const char *selector) {
    struct array *array = &source->array;
    const char *path = source->path;
    if (is_folder(path) || has_extension(path, ".safetensors"))
        return open_checkpoint(source, reading, selector);
    if (!file_open(&array->file, path) || !check_not_foreign(&array->file))
        return false;
    array->name = array->file.name;
    bool is_npy = has_extension(path, ".npy") || file_starts_with(&array->file, NPY_MAGIC);
    if (!is_npy && !has_extension(path, ".bin")) {
        const char *columns = selector ? selector : reading->form.columns;
        source->is_part = columns;
        return check_may_be_text(&array->file) && open_text(source, reading, columns);
    }
    if (selector)
        return misuse("%s: only text and checkpoints have parts to choose", path);
    return is_npy ? open_npy(array, reading) : open_raw(array, reading->type);
}

bool source_open(struct source *source, const char *argument, const struct reading *reading) {
    *source = (struct source){.path = argument};
    if (*argument == '@') {
        if (!array_open_named(&source->array, argument))
            return false;
    } else {
        const char *selector = split_selector(argument, &source->path);
        source->is_part = selector;
        if (!open_file(source, reading, selector))
            return false;
    }
    if (reading->form.columns && !source->is_text)
        return misuse("%s: --column applies to text", argument);
    if (!reading->type || reading->type_is_shared || reading->type == source->array.type)
        return true;
    return misuse("%s: --type gives the type of raw bytes and text, and this has its own; use --to "
                  "for the result's",
                  argument);
}

bool source_narrow_to_array(struct source *source) {
    if (!source_is_checkpoint(source))
        return true;
    if (source->checkpoint->tensor_count != 1)
        return refuse("%s holds %zu tensors, and this needs one array; choose it with %s:NAME",
                      source->path, source->checkpoint->tensor_count, source->path);
    return choose_tensor(source, NULL);
}

bool source_check_output(const struct source *source, const char *output_path) {
    const char *file = source->tensor ? source->tensor->array.file.name : source->path;
    return !output_path || !source->is_part || !same_file(file, output_path) ||
           refuse(
               "%s: writing a part of it over the whole would lose the rest; name another output",
               output_path);
}

struct reading source_reading(const struct options *options) {
    return (struct reading){
        .type = options->type, .form = options->form, .except = options->except};
}
