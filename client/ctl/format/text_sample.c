#include "client/ctl/format/text_sample.h"

#include "client/ctl/base/scope.h"

/* The last rows of the sample are the surest to be data; a footer may spoil one or two. */
enum { SAMPLE_BYTES = 4 << 20, ROWS_TO_WEIGH = 7, WORDS_TO_WEIGH = 4 };

static void keep_cell(void *context, const char *text) {
    struct sample *sample = context;
    sample->end->cells[sample->end->width++] = sample->room;
    if (text && *text)
        sample->end->filled_width = sample->end->width;
    sample->room = stpcpy(sample->room, text ? text : "") + 1;
}

static void keep_row(void *context) {
    struct sample *sample = context;
    struct text_row *row = sample->end++;
    row->line = sample->reader.line;
    row->last_line = sample->reader.last_line;
    memcpy(row->start, sample->reader.start, sizeof row->start);
    row->cells[row->width] = "";
    if (!(sample->reader.stop = sample->end == sample->rows + SAMPLE_ROWS))
        sample->end->cells = row->cells + row->width;
}

size_t row_count(const struct text_row *row, unsigned kinds) {
    size_t count = 0;
    for (size_t i = 0; i < row->width; i++)
        count += (cell_kind(row->cells[i]) & kinds) != 0;
    return count;
}

/* Bare separators at the end say nothing. */
static const struct text_row *first_to_weigh(const struct sample *sample) {
    const struct text_row *end = sample->end;
    while (end > sample->rows && end[-1].filled_width == 0)
        end--;
    return end - smaller((size_t)(end - sample->rows), ROWS_TO_WEIGH);
}

static struct sample *split_by(const struct file *file, const struct text_form *form,
                               char delimiter, bool merges_blanks) {
    struct sample *sample = scope_allocate(1, sizeof *sample);
    sample->file = file;
    sample->form = form;
    sample->typical = sample->end = sample->rows;
    size_t most_bytes = smaller(file->size, 2 * SAMPLE_BYTES) + 2;
    sample->room = scope_allocate(most_bytes, 1);
    sample->rows->cells = scope_allocate(most_bytes, sizeof *sample->rows->cells);
    sample->reader = (struct row_reader){keep_cell, keep_row,      sample,
                                         delimiter, merges_blanks, .byte_limit = SAMPLE_BYTES};
    sample->reader.skip_lines = form->skip_lines;
    if (!rows_read(&sample->reader, file))
        return NULL;
    if (sample->end == sample->rows && sample->rows->width > 0) /* judged by the part that fits */
        keep_row(sample);
    size_t most = 0;
    for (const struct text_row *row = first_to_weigh(sample); row < sample->end; row++) {
        bool is_steady = row > sample->rows && row[-1].width == row->width;
        size_t score = row_count(row, CELL_NUMBER) * (is_steady ? SAMPLE_BYTES : 1);
        if (score >= most) {
            most = score;
            sample->typical = row;
        }
    }
    sample->width = sample->typical->width;
    return sample;
}

/* Blanks may lie between numbers with decimal commas. */
static bool may_be_unsplit(const struct text_row *row, char delimiter) {
    if (delimiter != ',')
        return delimiter == ' ' && cell_kind(row->start) == CELL_NUMBER;
    char text[ROW_START_SIZE], *rest = memcpy(text, row->start, sizeof text), *word;
    size_t numbers = 0;
    while (numbers < WORDS_TO_WEIGH && (word = strsep(&rest, " \t"))) {
        if (strchr(word, ',') && cell_kind(word) != CELL_NUMBER)
            return false;
        numbers += strchr(word, ',') != NULL;
    }
    return numbers > 0;
}

bool sample_proves_delimiter(const struct sample *sample) {
    for (const struct text_row *row = sample->rows; row < sample->end; row++)
        if (row->width == sample->width && !may_be_unsplit(row, sample->reader.delimiter))
            return true;
    return false;
}

static bool delimiter_suits(const struct sample *sample) {
    size_t split = 0, whole = 0, values = 0;
    for (const struct text_row *row = first_to_weigh(sample); row < sample->end; row++) {
        split += row->width > 1;
        whole += row->width == 1 && strpbrk(row->start, "0123456789,");
        values += row->width > 1 ? row_count(row, CELL_NUMBER | CELL_MISSING | CELL_EMPTY) : 0;
    }
    const struct text_form *form = sample->form;
    bool is_in_numbers = form->decimal_comma || form->thousands == ',' || form->thousands == '.';
    return split > whole && (values > 0 || !sample->rows[1].width) &&
           (!is_in_numbers || sample_proves_delimiter(sample));
}

/* Under its header, pandas leaves nothing between two spaces for a missing value. */
static bool single_spaces_suit(const struct sample *sample) {
    const struct text_row *row = sample->rows;
    bool starts_empty = row->start[0] == ' ';
    if (sample->width < 2 || !row[1].width ||
        row_count(row, starts_empty ? CELL_EMPTY : ~CELL_WORD) != starts_empty)
        return false;
    while (++row < sample->end && row->width == sample->rows->width && !strchr(row->start, '\t') &&
           (*row->cells[0] || !starts_empty))
        continue;
    return row == sample->end;
}

/* Under a lone name, blanks and commas are no delimiters; unless rows start with their numbers. */
static bool is_named_column(const struct sample *sample) {
    const struct text_row *row = sample->rows;
    const char *name = sample->form->columns;
    return name && row->width == 1 && row->start[0] != ' ' &&
           strcasecmp(row->cells[0], name) == 0 && (row->start[0] == '"' || !strchr(name, ',')) &&
           !row_count(sample->typical, CELL_WORD | CELL_DOUBTFUL) &&
           (strncmp(row[1].start, "0,", 2) != 0 ||
            (row[2].width && strncmp(row[2].start, "1,", 2) != 0));
}

struct sample *sample_read(const struct file *file, const struct text_form *form) {
    if (form->delimiter)
        return split_by(file, form, form->delimiter, form->delimiter == ' ');
    for (const char *delimiter = "\t;, "; *delimiter; delimiter++) {
        struct scope *scope = scope_open();
        struct sample *sample = split_by(file, form, *delimiter, false);
        if (!sample || (*delimiter == '\t' && is_named_column(sample)) ||
            (*delimiter == ' ' ? single_spaces_suit(sample) : delimiter_suits(sample)))
            return sample;
        scope_close(scope);
    }
    struct sample *sample = split_by(file, form, ' ', true);
    bool is_one_column = sample && form->thousands == ' ' && !sample_proves_delimiter(sample);
    return is_one_column ? split_by(file, form, '\t', false) : sample;
}
