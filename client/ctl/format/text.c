#include "client/ctl/format/text.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/format/text_layout.h"

/* How often something was seen, and where first. */
struct occurrences {
    uint64_t count, line;
    char text[64];
};

/* A point or a comma may group digits, until some cell proves that it starts fractions. */
struct decimal_mark {
    struct occurrences seen;
    bool is_proved, is_shown; /* by a wanted cell; by any */
};

struct parser {
    const struct text_form *form;
    const struct file *file;
    struct text_layout layout;
    gpujob_job job; /* its base is the next value's index */
    enum text_exactness exactness;
    gpujob_result *tallies;
    FILE *values;
    uint64_t nan, size; /* of a value */

    size_t width;       /* of this row so far */
    size_t taken;       /* how many of the chosen columns it has had */
    bool is_filled;     /* it has more than bare separators */
    uint64_t *selected; /* its values, where columns were chosen */

    uint64_t rows;
    size_t row_width;
    struct occurrences bare_rows; /* since the last value; they are taken back if none follows */
    uint64_t missing_above;       /* missing.count before those rows */
    struct occurrences ragged;    /* the first row of another width; passed over among those */
    struct occurrences total;     /* the last row's label, if it looks like a row of totals */
    struct occurrences unfit, missing;
    struct decimal_mark point, comma;
};

#define REFUSE_HERE(parser, ...)                                                                   \
    ((parser)->layout.reader.stop = true,                                                          \
     REFUSE_LINE((parser)->file, (parser)->layout.reader.line, __VA_ARGS__))

static void count_in(const struct parser *parser, struct occurrences *seen, const char *text) {
    if (seen->count++)
        return;
    seen->line = parser->layout.reader.line;
    snprintf(seen->text, sizeof seen->text, "%s", text);
}

static bool refuse_cell(struct parser *parser, const char *text) {
    const char *way_out = "correct it, or write nan if the value is missing";
    const char *column = scope_print(" --column %zu", parser->width);
    char mark[] = {cell_thousands_mark(text), '\0'};
    if (*mark && *mark != parser->form->thousands)
        way_out = scope_print("if it is one, give --thousands %s", *mark == ' ' ? "space" : mark);
    else if (parser->missing.count == parser->job.base || parser->rows == 0)
        way_out = scope_print(
            "choose another --column, or if the line is not data give --skip-lines %" PRIu64 "%s",
            parser->layout.reader.last_line, parser->layout.columns.count == 1 ? column : "");
    return REFUSE_HERE(parser, "\"%.60s\" in column %zu is not a number; %s", text, parser->width,
                       way_out);
}

static bool check_exact(struct parser *parser, const char *text) {
    const char *type = gpujob_type_name(parser->job.output.type);
    if (parser->exactness == TEXT_EXACT)
        return REFUSE_HERE(parser, "%.60s is not a whole number, as %s needs", text, type);
    return parser->exactness == TEXT_ROUNDED || !cell_is_integer(text) ||
           REFUSE_HERE(parser, "%s cannot hold %.60s exactly; give --type i64, u64, or %s to round",
                       type, text, type);
}

static void parse_value(struct parser *parser, const char *text, uint64_t *bits) {
    char plain[CELL_PLAIN_SIZE];
    bool is_plain = !parser->form->thousands && !text[strspn(text, "0123456789+-.eE")];
    bool exact = true;
    const char *number = is_plain ? text : cell_respell(text, parser->form->thousands, plain);
    gpujob_status status = gpujob_parse_number(number, &parser->job, bits, parser->tallies, &exact);
    if (status == GPUJOB_INVALID && cell_kind(text) & (CELL_EMPTY | CELL_MISSING)) {
        count_in(parser, &parser->missing, text);
        *bits = parser->nan;
    } else if (status == GPUJOB_DOES_NOT_FIT) {
        count_in(parser, &parser->unfit, text);
    } else if (status != GPUJOB_OK) {
        refuse_cell(parser, text);
    } else if (cell_is_hexadecimal(number) && gpujob_type_is_float(parser->job.output.type)) {
        REFUSE_HERE(parser, "%.60s may be a bit pattern; an integer --type reads the number", text);
    } else if ((exact || check_exact(parser, number)) && strchr(number, '.')) {
        const char *comma = strrchr(text, ',');
        bool is_comma = comma && !strchr(comma, '.');
        struct decimal_mark *mark = is_comma ? &parser->comma : &parser->point;
        count_in(parser, &mark->seen, text);
        mark->is_proved = mark->is_proved || !cell_is_grouped(text, is_comma ? ',' : '.');
    }
}

static void take_cell(void *context, const char *text) {
    struct parser *parser = context;
    const struct columns *columns = &parser->layout.columns;
    if (text && !parser->is_filled) {
        parser->is_filled = true;
        parser->total.count = 0;
        if (columns->count && *text > '9' &&
            cell_is_one_of(text, "|total|total:|totals|grand total|sum|sum:|"))
            count_in(parser, &parser->total, text);
    }
    text = text ? text : "";
    size_t column = parser->width++;
    if (!columns->count) {
        uint64_t bits = 0;
        parser->job.base = parser->rows * parser->row_width + column;
        parse_value(parser, text, &bits);
        fwrite_unlocked(&bits, parser->size, 1, parser->values);
        return;
    }
    for (; parser->taken < columns->count && columns->items[parser->taken].index == column;
         parser->taken++) {
        size_t place = columns->items[parser->taken].place;
        parser->job.base = parser->rows * columns->count + place;
        parse_value(parser, text, &parser->selected[place]);
    }
    const char *mark = parser->rows < SAMPLE_ROWS ? strpbrk(text, ".,") : NULL;
    bool *is_shown = mark && *mark == '.' ? &parser->point.is_shown : &parser->comma.is_shown;
    if (mark && !*is_shown)
        *is_shown = !strpbrk(mark + 1, ".,") && !cell_is_grouped(text, *mark) &&
                    cell_kind(text) == CELL_NUMBER;
}

static void end_row(void *context) {
    struct parser *parser = context;
    const struct columns *columns = &parser->layout.columns;
    if (parser->rows++ == 0)
        parser->row_width = parser->width;
    if (parser->width != parser->row_width && !parser->ragged.count)
        count_in(parser, &parser->ragged,
                 scope_print("%zu cell%s", parser->width, plural(parser->width)));
    for (size_t i = 0; i < parser->taken; i++)
        fwrite_unlocked(&parser->selected[i], parser->size, 1, parser->values);
    if (!parser->is_filled && !parser->form->keeps_last_rows) {
        count_in(parser, &parser->bare_rows, "");
    } else if (parser->ragged.count) {
        parser->layout.reader.line = parser->ragged.line;
        REFUSE_HERE(parser, "it has %s, and the rows above have %zu", parser->ragged.text,
                    parser->row_width);
    } else if (parser->taken < columns->count) {
        REFUSE_HERE(parser, "it has no column %zu", columns->items[parser->taken].index + 1);
    } else {
        parser->bare_rows.count = 0;
        parser->missing_above = parser->missing.count;
    }
    parser->width = parser->taken = 0;
    parser->is_filled = false;
}

static bool refuse_at(const struct parser *parser, const struct occurrences *seen,
                      const char *cause) {
    return REFUSE_LINE(parser->file, seen->line, "\"%s\" %s", seen->text, cause);
}

static bool check_marks(const struct parser *parser) {
    const struct decimal_mark *point = &parser->point, *comma = &parser->comma;
    char thousands = parser->form->thousands;
    bool says_comma = parser->form->decimal_comma || thousands == '.';
    bool shows_comma = comma->is_proved || (comma->is_shown && !point->is_shown);
    if (comma->seen.count && !says_comma &&
        (thousands == ',' || (!thousands && (!shows_comma || parser->layout.reader.merges_blanks))))
        return refuse_at(parser, &comma->seen, COMMA_IS_AMBIGUOUS);
    if (point->seen.count && (comma->seen.count || says_comma))
        return refuse_at(parser, &point->seen,
                         "has a point, among decimal commas; use one decimal mark, or give "
                         "--thousands . if points group digits");
    bool may_group =
        comma->is_shown || (parser->layout.reader.delimiter == ';' && !point->is_shown);
    return !point->seen.count || point->is_proved || thousands || !may_group ||
           refuse_at(parser, &point->seen,
                     "is ambiguous: give --thousands none if points start fractions, or "
                     "--thousands . if they group digits");
}

/* What can be judged only at the end. */
static bool check_whole_file(const struct parser *parser) {
    gpujob_type type = parser->job.output.type;
    if (parser->missing.count && !gpujob_type_is_float(type))
        return refuse_at(parser, &parser->missing,
                         "is a missing value; fill it in, or use a float type");
    if (parser->total.count && parser->rows > 1)
        return refuse_at(parser, &parser->total,
                         "looks like a row of totals, which would count as data; remove it, "
                         "or put \"# \" before it");
    bool one = parser->unfit.count == 1;
    return !parser->unfit.count ||
           refuse("%s: %" PRIu64 " %s not fit %s (%s %s, on line %" PRIu64 "); use %sa wider type",
                  parser->file->name, parser->unfit.count, one ? "value does" : "values do",
                  gpujob_type_name(type), one ? "it is" : "the first is", parser->unfit.text,
                  parser->unfit.line,
                  parser->job.kind == GPUJOB_CONVERT ? "--overflow saturate or " : "");
}

static int compare_indices(const void *one, const void *other) {
    size_t a = ((const struct column *)one)->index, b = ((const struct column *)other)->index;
    return (a > b) - (a < b);
}

static bool parse_rows(struct parser *parser) {
    struct row_reader *reader = &parser->layout.reader;
    struct columns *columns = &parser->layout.columns;
    if (columns->count) /* in the file's order, one walk along a row meets them all */
        qsort(columns->items, columns->count, sizeof *columns->items, compare_indices);
    parser->selected = scope_allocate(columns->count, sizeof *parser->selected);
    parser->size = gpujob_type_size(parser->job.output.type);
    if (!rows_read(reader, parser->file))
        return false;
    if (reader->trouble)
        return REFUSE_HERE(parser, "%s", reader->trouble);
    parser->rows -= parser->bare_rows.count;
    parser->missing.count = parser->missing_above;
    return !reader->stop && check_marks(parser) && check_whole_file(parser);
}

static void note_from(const struct parser *parser, const struct occurrences *seen,
                      const char *what) {
    if (seen->count)
        note("%s: line %" PRIu64 ": %s (%" PRIu64 " in all)", parser->file->name, seen->line, what,
             seen->count);
}

bool text_read(struct array *array, const struct text_form *form, const gpujob_job *job,
               enum text_exactness exactness, gpujob_result *tallies) {
    struct file text = array->file;
    struct parser parser = {form, &text, .job = *job, .exactness = exactness, .tallies = tallies};
    parser.layout.reader = (struct row_reader){take_cell, end_row, .context = &parser};
    /* For any type, this also finds a mode that does not suit it. */
    if (gpujob_parse_number("nan", job, &parser.nan, NULL, NULL) == GPUJOB_INVALID)
        return refuse("%s: %s", text.name, gpujob_error()->message);
    if (!text_decode(&text) || !text_find_layout(&parser.layout, &text, form) ||
        !file_scratch(&array->file, text.size) ||
        !(parser.values = file_stream(&array->file, "w")) || !parse_rows(&parser) ||
        !stream_flush(parser.values, array->file.name))
        return false;
    if (parser.layout.has_title)
        note("%s: the numbers start at line %" PRIu64 "; what is above was taken for a title",
             text.name, parser.layout.reader.skip_lines + 1);
    note_from(&parser, &parser.missing, "a missing value is read as NaN");
    note_from(&parser, &parser.bare_rows, "a row of bare separators at the end is passed over");
    uint64_t columns = parser.layout.columns.count ? parser.layout.columns.count : parser.row_width;
    array->type = job->output.type;
    array->shape = parser.rows > 1 && columns > 1 ? shape_of_matrix(parser.rows, columns)
                                                  : shape_of_vector(parser.rows * columns);
    return true;
}
