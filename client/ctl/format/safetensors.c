#include "client/ctl/format/safetensors.h"

#include "client/ctl/base/scope.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LENGTH_SIZE = 8, ALIGNMENT = 8, MAX_HEADER_SIZE = 100 * 1000 * 1000 };

static const char METADATA_KEY[] = "__metadata__";

static const char *const DTYPES[GPUJOB_BOOL + 1] = {
    [GPUJOB_F64] = "F64",
    [GPUJOB_F32] = "F32",
    [GPUJOB_F16] = "F16",
    [GPUJOB_BF16] = "BF16",
    [GPUJOB_E4M3FN] = "F8_E4M3",
    [GPUJOB_E5M2] = "F8_E5M2",
    [GPUJOB_E4M3FNUZ] = "F8_E4M3FNUZ",
    [GPUJOB_E5M2FNUZ] = "F8_E5M2FNUZ",
    [GPUJOB_I8] = "I8",
    [GPUJOB_I16] = "I16",
    [GPUJOB_I32] = "I32",
    [GPUJOB_I64] = "I64",
    [GPUJOB_U8] = "U8",
    [GPUJOB_U16] = "U16",
    [GPUJOB_U32] = "U32",
    [GPUJOB_U64] = "U64",
    [GPUJOB_BOOL] = "BOOL",
};

/* 0 if it is not known. */
static gpujob_type type_of(const char *dtype) {
    for (gpujob_type type = GPUJOB_F64; type <= GPUJOB_BOOL; type++)
        if (strcmp(dtype, DTYPES[type]) == 0)
            return type;
    return 0;
}

static bool read_shape(struct array *array, const json_t *list) {
    uint64_t sizes[ARRAY_MAX_RANK];
    size_t rank = json_array_size(list);
    bool valid = json_is_array(list) && rank <= ARRAY_MAX_RANK;
    for (size_t axis = 0; valid && axis < rank; axis++) {
        valid = json_is_integer(json_array_get(list, axis));
        sizes[axis] = (uint64_t)json_integer_value(json_array_get(list, axis));
    }
    return (valid && shape_make(&array->shape, rank, sizes)) ||
           refuse("%s: the header gives it an impossible shape", array->name);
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
    if (!read_shape(array, shape))
        return false;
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
    const char *dtype = tensor->unknown_type ? tensor->unknown_type : DTYPES[array->type];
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
