#include "client/ctl/format/npy.h"

#include "client/ctl/base/scope.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MAGIC_SIZE = 6, VERSION_SIZE = 2, ALIGNMENT = 64, MAX_HEADER_SIZE = 1 << 20 };

static const char *const TYPE_CODES[GPUJOB_BOOL + 1] = {
    [GPUJOB_F64] = "f8", [GPUJOB_F32] = "f4", [GPUJOB_F16] = "f2", [GPUJOB_I8] = "i1",
    [GPUJOB_I16] = "i2", [GPUJOB_I32] = "i4", [GPUJOB_I64] = "i8", [GPUJOB_U8] = "u1",
    [GPUJOB_U16] = "u2", [GPUJOB_U32] = "u4", [GPUJOB_U64] = "u8", [GPUJOB_BOOL] = "b1",
};

/* The header is a Python dictionary with these three keys. */
struct header {
    const char *descr;
    bool structured;
    bool has_order, fortran_order;
    bool has_shape;
    size_t rank;
    uint64_t sizes[ARRAY_MAX_RANK];
};

static bool take(char **cursor, const char *token) {
    *cursor += strspn(*cursor, " \t\r\n");
    if (strncmp(*cursor, token, strlen(token)) != 0)
        return false;
    *cursor += strlen(token);
    return true;
}

static const char *take_string(char **cursor) {
    if (!take(cursor, "'") && !take(cursor, "\""))
        return NULL;
    char *start = *cursor, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    *cursor = end + 1;
    return start;
}

static bool take_shape(char **cursor, struct header *header) {
    if (!take(cursor, "("))
        return false;
    while (!take(cursor, ")")) {
        if (!isdigit((unsigned char)**cursor) || header->rank == ARRAY_MAX_RANK)
            return false;
        header->sizes[header->rank++] = strtoull(*cursor, cursor, 10);
        take(cursor, "L"); /* Python 2's long integers */
        if (!take(cursor, ","))
            return take(cursor, ")");
    }
    return true;
}

static bool take_entry(char **cursor, struct header *header) {
    const char *key = take_string(cursor);
    if (!key || !take(cursor, ":"))
        return false;
    if (strcmp(key, "descr") == 0 && !header->descr) {
        header->structured = take(cursor, "[");
        header->descr = header->structured ? NULL : take_string(cursor);
        return header->descr;
    }
    if (strcmp(key, "fortran_order") == 0 && !header->has_order) {
        header->has_order = true;
        header->fortran_order = take(cursor, "True");
        return header->fortran_order || take(cursor, "False");
    }
    if (strcmp(key, "shape") == 0 && !header->has_shape) {
        header->has_shape = true;
        return take_shape(cursor, header);
    }
    return false;
}

static bool parse_header(char *cursor, struct header *header) {
    if (!take(&cursor, "{"))
        return false;
    for (int entry = 0; entry < 3; entry++)
        if ((entry > 0 && !take(&cursor, ",")) || !take_entry(&cursor, header))
            return false;
    take(&cursor, ",");
    return take(&cursor, "}") && take(&cursor, "") && *cursor == '\0';
}

/* By the first letter of a type's code. */
static const char *const UNSUPPORTED[UINT8_MAX + 1] = {['O'] = "pickled Python objects",
                                                       ['c'] = "complex numbers",
                                                       ['f'] = "long doubles",
                                                       ['S'] = "strings",
                                                       ['U'] = "strings",
                                                       ['M'] = "dates or durations",
                                                       ['m'] = "dates or durations"};

static bool read_type(struct array *array, const char *descr, gpujob_type opaque_type) {
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    const char *kind = UNSUPPORTED[(uint8_t)*code];
    array->big_endian = *descr == '>';
    for (array->type = GPUJOB_F64; array->type <= GPUJOB_BOOL; array->type++)
        if (TYPE_CODES[array->type] && strcmp(code, TYPE_CODES[array->type]) == 0)
            return true;
    if (strcmp(code, "V1") != 0 && strcmp(code, "V2") != 0 && strcmp(code, "f1") != 0)
        return refuse("%s: holds %s ('%.40s'); only real numbers and bool can be read", array->name,
                      kind ? kind : "an unknown type", descr);
    array->type = opaque_type;
    if (opaque_type && gpujob_type_size(opaque_type) == (size_t)(code[1] - '0'))
        return true;
    return refuse("%s: holds %c-byte values of no named type ('%s'), as NumPy saves bf16 and FP8; "
                  "name it with --type",
                  array->name, code[1], descr);
}

/* Sets array->offset to the text's end. */
static bool read_header_text(struct array *array, char **text) {
    const struct file *file = &array->file;
    uint8_t start[MAGIC_SIZE + VERSION_SIZE + sizeof(uint32_t)];
    if (!file_starts_with(file, NPY_MAGIC) || file->size < sizeof start)
        return refuse("%s: not a .npy file, or a truncated one: it lacks NumPy's preamble",
                      array->name);
    if (!file_read(file, 0, start, sizeof start))
        return false;
    int major = start[MAGIC_SIZE], minor = start[MAGIC_SIZE + 1];
    size_t length_size = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    memcpy(&length, start + MAGIC_SIZE + VERSION_SIZE, length_size);
    array->offset = MAGIC_SIZE + VERSION_SIZE + length_size + (uint64_t)length;
    if (major < 1 || major > 3 || minor != 0)
        return refuse("%s: .npy version %d.%d is unknown; 1.0 to 3.0 are read", array->name, major,
                      minor);
    if (array->offset > file->size || length > MAX_HEADER_SIZE)
        return refuse("%s: truncated or damaged: its header claims %" PRIu32 " bytes", array->name,
                      length);
    *text = scope_allocate(length + 1, 1);
    return file_read(file, array->offset - length, *text, length);
}

static bool check_size(const struct array *array) {
    uint64_t present = array->file.size - array->offset, needed = array_bytes(array);
    return present == needed ||
           refuse("%s: %s: %s of %s takes %" PRIu64 " bytes, and the file has %" PRIu64,
                  array->name, present < needed ? "truncated" : "has data after its array",
                  shape_text(array->shape), gpujob_type_name(array->type), needed, present);
}

bool npy_read_header(struct array *array, gpujob_type opaque_type, bool *fortran_order) {
    char *text = NULL;
    if (!read_header_text(array, &text))
        return false;
    struct header header = {0};
    bool parsed = parse_header(text, &header);
    if (header.structured)
        return refuse("%s: holds a structured type; save one field as a plain array", array->name);
    if (!parsed || !header.descr)
        return refuse("%s: the .npy header is damaged", array->name);
    if (!shape_make(&array->shape, header.rank, header.sizes))
        return refuse("%s: the header claims an impossibly large shape", array->name);
    *fortran_order = header.fortran_order;
    return read_type(array, header.descr, opaque_type) && check_size(array);
}

bool npy_check_type(const char *name, gpujob_type type) {
    return TYPE_CODES[type] || refuse("%s: .npy cannot hold %s; write .safetensors or .bin", name,
                                      gpujob_type_name(type));
}

bool npy_write_header(struct array *array) {
    const char *sizes = shape_text(array->shape);
    const char *text =
        scope_print("{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                    gpujob_type_size(array->type) == 1 ? '|' : '<', TYPE_CODES[array->type],
                    (int)strlen(sizes) - 2, sizes + 1, array->shape.rank == 1 ? "," : "");
    size_t preamble = MAGIC_SIZE + VERSION_SIZE + sizeof(uint16_t);
    array->offset = parts_of(preamble + strlen(text) + 1, ALIGNMENT) * ALIGNMENT;
    int length = (int)(array->offset - preamble);
    const char *header =
        scope_print(NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, text);
    return file_reserve(&array->file, array->offset + array_bytes(array)) &&
           file_write(&array->file, 0, header, array->offset);
}
