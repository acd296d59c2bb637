#include "client/ctl/format/safetensors.h"

#include "client/ctl/base/scope.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LENGTH_SIZE = 8, ALIGNMENT = 8, MAX_HEADER_SIZE = 100 * 1000 * 1000 };

static const char METADATA_KEY[] = "__metadata__";

enum { DTYPE_SIZE = 16 };

/* The format's name for a type is gpujob's in capitals, after F8_ for FP8, but for one. */
static const char *dtype_of(gpujob_type type, char dtype[DTYPE_SIZE]) {
    snprintf(dtype, DTYPE_SIZE, "%s%s", is_fp8(type) ? "F8_" : "", gpujob_type_name(type));
    for (char *letter = dtype; *letter; letter++)
        *letter = (char)toupper(*letter);
    return type == GPUJOB_E4M3FN ? "F8_E4M3" : dtype;
}

/* 0 if it is not known. */
static gpujob_type type_of(const char *dtype) {
    gpujob_type type = 0;
    char spelling[DTYPE_SIZE];
    return !gpujob_parse_type(dtype, &type) && !strcmp(dtype, dtype_of(type, spelling)) ? type : 0;
}

/* Scales of type F8_E8M0 are read, and keep their shape. */
static void take_as_bytes(struct tensor *tensor, const char *dtype, uint64_t bytes) {
    tensor->unknown_type = dtype;
    tensor->unknown_shape = tensor->array.shape;
    tensor->array.type = GPUJOB_U8;
    if (strcmp(dtype, "F8_E8M0") != 0)
        tensor->array.shape = shape_of_vector(bytes);
}

static bool read_entry(struct tensor *tensor, json_t *entry, uint64_t data_start) {
    struct array *array = &tensor->array;
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    json_error_t error;
    if (json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                       "data_offsets", &begin, &end) != 0)
        return refuse("%s: its header entry is damaged: %s", array->name, error.text);
    if (!shape_from_json(&array->shape, shape))
        return refuse("%s: the header gives it an impossible shape", array->name);
    if (!(array->type = type_of(dtype)))
        take_as_bytes(tensor, dtype, 0 <= begin && begin <= end ? (uint64_t)(end - begin) : 0);
    if (begin < 0 || end < begin || (uint64_t)(end - begin) != array_bytes(array))
        return refuse("%s: %s of %s takes %" PRIu64 " bytes, and its offsets are %lld to %lld",
                      array->name, shape_text(array->shape), dtype, array_bytes(array), begin, end);
    array->offset = data_start + (uint64_t)begin;
    return array->offset + array_bytes(array) <= array->file.size ||
           refuse("%s: truncated: the tensor ends at byte %" PRIu64 ", and the file has %" PRIu64,
                  array->name, array->offset + array_bytes(array), array->file.size);
}

static int compare_places(const void *one, const void *other) {
    const struct array *a = one, *b = other;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (array_bytes(a) > array_bytes(b)) - (array_bytes(a) < array_bytes(b));
}

static bool check_coverage(const struct safetensors *contents, uint64_t position) {
    struct array *arrays = scope_allocate(contents->count, sizeof *arrays);
    for (size_t i = 0; i < contents->count; i++)
        arrays[i] = contents->tensors[i].array;
    qsort(arrays, contents->count, sizeof *arrays, compare_places);
    for (size_t i = 0; i < contents->count; i++) {
        if (arrays[i].offset != position)
            return refuse("%s: the header is damaged: the tensor %s", arrays[i].name,
                          arrays[i].offset < position ? "overlaps another" : "follows a gap");
        position += array_bytes(&arrays[i]);
    }
    return position == contents->file.size ||
           refuse("%s: has %" PRIu64 " bytes after its last tensor", contents->file.name,
                  contents->file.size - position);
}

static bool read_length(const struct file *file, uint64_t *length) {
    if (file->size < LENGTH_SIZE)
        return refuse("%s: truncated: too short for a safetensors header", file->name);
    if (!file_read(file, 0, length, LENGTH_SIZE))
        return false;
    return (*length <= MAX_HEADER_SIZE && *length <= file->size - LENGTH_SIZE) ||
           refuse("%s: truncated, or not a safetensors file: its header claims %" PRIu64
                  " bytes, in a file of %" PRIu64,
                  file->name, *length, file->size);
}

bool safetensors_read_header(struct safetensors *contents) {
    const struct file *file = &contents->file;
    uint64_t length = 0;
    if (!read_length(file, &length))
        return false;
    char *text = scope_allocate(length, 1);
    if (!file_read(file, LENGTH_SIZE, text, length))
        return false;
    json_error_t error;
    json_t *header = scope_json(json_loadb(text, length, JSON_REJECT_DUPLICATES, &error)), *entry;
    if (!json_is_object(header))
        return refuse("%s: the header is damaged: %s", file->name,
                      header ? "not an object" : error.text);
    contents->metadata = json_object_get(header, METADATA_KEY);
    contents->tensors = scope_allocate(json_object_size(header), sizeof *contents->tensors);
    contents->count = 0;
    const char *name;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, METADATA_KEY) == 0)
            continue;
        struct tensor *tensor = &contents->tensors[contents->count++];
        tensor->name = name;
        tensor->array = (struct array){scope_print("%s:%.400s", file->name, name), .file = *file};
        if (!read_entry(tensor, entry, LENGTH_SIZE + length))
            return false;
    }
    return check_coverage(contents, LENGTH_SIZE + length);
}

static size_t alignment_of(const struct tensor *tensor) {
    uint64_t bytes = array_bytes(&tensor->array) | ALIGNMENT;
    return tensor->unknown_type ? bytes & -bytes : gpujob_type_size(tensor->array.type);
}

/* Wider types come first, so that every tensor is aligned without gaps. Returns the size. */
static uint64_t lay_out(struct safetensors *contents) {
    uint64_t position = 0;
    for (size_t size = sizeof(uint64_t); size > 0; size /= 2) {
        for (size_t i = 0; i < contents->count; i++) {
            struct array *array = &contents->tensors[i].array;
            if (alignment_of(&contents->tensors[i]) != size)
                continue;
            *array = (struct array){array->name, array->type, array->shape, .file = contents->file,
                                    .offset = position};
            position += array_bytes(array);
        }
    }
    return position;
}

static bool add_entry(json_t *header, const struct tensor *tensor) {
    const struct array *array = &tensor->array;
    json_int_t begin = (json_int_t)array->offset, end = begin + (json_int_t)array_bytes(array);
    if (json_object_get(header, tensor->name))
        return refuse("%s: would hold two tensors named %s", array->file.name, tensor->name);
    char own[DTYPE_SIZE];
    const char *dtype = tensor->unknown_type ? tensor->unknown_type : dtype_of(array->type, own);
    json_t *shape = shape_to_json(tensor->unknown_type ? tensor->unknown_shape : array->shape);
    json_t *entry =
        json_pack("{s:s, s:o, s:[II]}", "dtype", dtype, "shape", shape, "data_offsets", begin, end);
    return json_object_set_new(header, tensor->name, entry) == 0 ||
           refuse("%s: the name %s is not UTF-8", array->file.name, tensor->name);
}

bool safetensors_write_header(struct safetensors *contents) {
    json_t *header = scope_json(json_object());
    if (contents->metadata)
        json_object_set(header, METADATA_KEY, contents->metadata);
    uint64_t data_size = lay_out(contents);
    for (size_t i = 0; i < contents->count; i++)
        if (!add_entry(header, &contents->tensors[i]))
            return false;
    const char *json = scope_memory(json_dumps(header, JSON_COMPACT));
    if (!json)
        return refuse("cannot write %s: out of memory", contents->file.name);
    uint64_t length = parts_of(strlen(json), ALIGNMENT) * ALIGNMENT;
    if (length > MAX_HEADER_SIZE)
        return refuse("%s: too many tensors for one safetensors header", contents->file.name);
    const char *padded = scope_print("%-*s", (int)length, json);
    for (size_t i = 0; i < contents->count; i++)
        contents->tensors[i].array.offset += LENGTH_SIZE + length;
    return file_reserve(&contents->file, LENGTH_SIZE + length + data_size) &&
           file_write(&contents->file, 0, &length, LENGTH_SIZE) &&
           file_write(&contents->file, LENGTH_SIZE, padded, length);
}
