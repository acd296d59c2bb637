#include "client/ctl/format/npy.h"

#include "client/ctl/base/scope.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAGIC_SIZE = 6, VERSION_SIZE = 2, ALIGNMENT = 64, MAX_HEADER_SIZE = 1 << 20 };

/* Such as "f4": the first letter of the type's name, and its size. Empty where NumPy has none. */
static const char *code_of(gpujob_type type) {
    return type == GPUJOB_BF16 || is_fp8(type)
               ? ""
               : scope_print("%c%zu", *gpujob_type_name(type), gpujob_type_size(type));
}

/* Turns the header, a Python dictionary, into JSON, and spoils what only JSON would take. False at
 * a list, which only a structured type has. */
static bool respell_header(char *text) {
    static const char PYTHON[] = "()TFtf-.", JSON[] = "[]tf????";
    for (char *at = text, *found; *at; at++) {
        if (*at == '[')
            return false;
        if (strchr("'\"", *at) && (found = strchr(at + 1, *at))) {
            *at = *found = '"';
            at = found;
        } else if ((found = strchr(PYTHON, *at))) {
            *at = JSON[found - PYTHON];
        } else if (*at == 'L' && at > text && isdigit((unsigned char)at[-1])) {
            *at = ' '; /* Python 2's long integers */
        } else if (*at == ',' && strspn(at + 1 + strspn(at + 1, " \t\r\n"), ")}")) {
            *at = ' ';
        }
    }
    return true;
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
    for (array->type = GPUJOB_F64; *code && array->type <= GPUJOB_BOOL; array->type++)
        if (strcmp(code, code_of(array->type)) == 0)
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
    if (!respell_header(text))
        return refuse("%s: holds a structured type; save one field as a plain array", array->name);
    json_error_t error;
    json_t *header = scope_json(json_loads(text, JSON_REJECT_DUPLICATES, &error)), *shape = NULL;
    const char *descr = "";
    int is_fortran = false;
    if (header ? json_unpack(header, "{s:s, s:b, s:o!}", "descr", &descr, "fortran_order",
                             &is_fortran, "shape", &shape) != 0 ||
                     !json_is_array(shape)
               : json_error_code(&error) != json_error_numeric_overflow)
        return refuse("%s: the .npy header is damaged", array->name);
    if (!shape_from_json(&array->shape, shape))
        return refuse("%s: the header claims an impossibly large shape", array->name);
    *fortran_order = is_fortran;
    return read_type(array, descr, opaque_type) && check_size(array);
}

bool npy_check_type(const char *name, gpujob_type type) {
    return *code_of(type) || refuse("%s: .npy cannot hold %s; write .safetensors or .bin", name,
                                    gpujob_type_name(type));
}

bool npy_write_header(struct array *array) {
    const char *sizes = shape_text(array->shape);
    const char *text =
        scope_print("{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                    gpujob_type_size(array->type) == 1 ? '|' : '<', code_of(array->type),
                    (int)strlen(sizes) - 2, sizes + 1, array->shape.rank == 1 ? "," : "");
    size_t preamble = MAGIC_SIZE + VERSION_SIZE + sizeof(uint16_t);
    array->offset = parts_of(preamble + strlen(text) + 1, ALIGNMENT) * ALIGNMENT;
    int length = (int)(array->offset - preamble);
    const char *header =
        scope_print(NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, text);
    return file_reserve(&array->file, array->offset + array_bytes(array)) &&
           file_write(&array->file, 0, header, array->offset);
}
