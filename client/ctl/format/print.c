#include "client/ctl/format/print.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/format/text_cell.h"

#include <ctype.h>
#include <inttypes.h>

enum { BLOCK_ELEMENTS = 32 << 10, REAL_DIGITS = 9, CELLS_TO_WEIGH = 10 };

void print_json_number(FILE *stream, const char *text) {
    bool is_word = isalpha((unsigned char)text[*text == '-']) && strcmp(text, "null") != 0;
    if (is_word)
        fprintf(stream, "\"%s\"", text);
    else /* readers take -0 for the integer 0 */
        fputs_unlocked(strcmp(text, "-0") == 0 ? "-0.0" : text, stream);
}

static void print_value(FILE *stream, gpujob_type type, uint64_t bits, struct print_style style) {
    char text[GPUJOB_NUMBER_TEXT_SIZE];
    if (style.bits) {
        const char *quote = style.json ? "\"" : "";
        fprintf(stream, "%s0x%0*" PRIx64 "%s", quote, 2 * (int)gpujob_type_size(type), bits, quote);
        return;
    }
    gpujob_format_number(text, type, bits);
    if (style.json)
        print_json_number(stream, text);
    else
        fputs_unlocked(text, stream);
}

static uint64_t row_width(struct shape shape) {
    return shape.rank > 1 ? shape.sizes[shape.rank - 1] : 1;
}

static void print_separator(FILE *stream, struct shape shape, uint64_t printed,
                            struct print_style style) {
    if (style.json)
        fputs_unlocked(printed < shape.count ? ", " : "", stream);
    else if (style.delimiter && printed % row_width(shape) != 0)
        putc_unlocked(style.delimiter, stream);
    else
        putc_unlocked('\n', stream);
}

/* Whether a table's first cells could be read as a header, a row's name, or one number. */
static bool start_is_doubtful(const struct array *array, const char *block, char delimiter) {
    char row[CELLS_TO_WEIGH * GPUJOB_NUMBER_TEXT_SIZE], *end = row;
    size_t size = gpujob_type_size(array->type), labels = 0, counted = 0;
    uint64_t width = row_width(array->shape);
    for (size_t i = 0; i < smaller(width, CELLS_TO_WEIGH); i++, end += strlen(end)) {
        uint64_t bits = 0;
        memcpy(&bits, block + i * size, size);
        if (i > 0)
            *end++ = delimiter;
        gpujob_format_number(end, array->type, bits);
        labels += i == labels && cell_label(end) >= 0;
        counted += cell_label(end) == (long)i + 1;
        if (i == 0 && (cell_label(end) == 0 || label_is_year(cell_label(end))))
            return true;
    }
    bool counts = counted == smaller(width, CELLS_TO_WEIGH) && array->shape.count > width;
    return width > 1 && (counts || (labels > 1 && gpujob_type_is_float(array->type)) ||
                         cell_kind(row) == CELL_NUMBER);
}

/* No header, row name or group of digits is written as 1.0 or +1. */
static void print_unmistakably(FILE *stream, gpujob_type type, uint64_t bits) {
    char text[GPUJOB_NUMBER_TEXT_SIZE];
    gpujob_format_number(text, type, bits);
    if (gpujob_type_is_float(type))
        fprintf(stream, "%s%s", text, cell_is_integer(text) ? ".0" : "");
    else
        fprintf(stream, "%s%s", *text == '-' ? "" : "+", text);
}

bool print_values(FILE *stream, const struct array *array, struct print_style style) {
    size_t size = gpujob_type_size(array->type);
    char *block = scope_allocate(smaller(array->shape.count, BLOCK_ELEMENTS), size);
    for (uint64_t first = 0; first < array->shape.count && !ferror(stream);) {
        uint64_t count = smaller(array->shape.count - first, BLOCK_ELEMENTS);
        if (!array_read(array, first, count, block))
            return false;
        bool is_table = first == 0 && style.delimiter && !style.bits;
        uint64_t marked = is_table && start_is_doubtful(array, block, style.delimiter)
                              ? smaller(row_width(array->shape), 2)
                              : 0;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t bits = 0;
            memcpy(&bits, block + i * size, size);
            if (i < marked)
                print_unmistakably(stream, array->type, bits);
            else
                print_value(stream, array->type, bits, style);
            print_separator(stream, array->shape, ++first, style);
        }
    }
    return true;
}

bool print_json(FILE *stream, const struct array *array, struct print_style style,
                const gpujob_result *tallies, bool with_values) {
    fprintf(stream,
            "{\"type\": \"%s\", \"shape\": %s, \"clamped\": %" PRIu64 ", \"flushed\": %" PRIu64
            ", \"left_out\": %" PRIu64,
            gpujob_type_name(array->type), shape_text(array->shape), tallies->clamped,
            tallies->flushed, tallies->left_out);
    if (with_values) {
        fputs(", \"values\": [", stream);
        if (!print_values(stream, array, style))
            return false;
        fputc(']', stream);
    }
    fputs("}\n", stream);
    return true;
}

void note_tallies(const gpujob_result *tallies) {
    if (tallies->clamped)
        note("%" PRIu64 " value%s out of range", tallies->clamped,
             tallies->clamped == 1 ? " was" : "s were");
    if (tallies->flushed)
        note("%" PRIu64 " non-zero value%s became zero", tallies->flushed,
             plural(tallies->flushed));
    if (tallies->left_out)
        note("%" PRIu64 " update%s outside the range or NaN, and left out", tallies->left_out,
             tallies->left_out == 1 ? " was" : "s were");
}

void print_json_value(const json_t *value) {
    json_dumpf(value, stdout,
               JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REAL_DIGITS));
    fputc('\n', stdout);
}
