#include "client/ctl/format/text_layout.h"

#include "client/ctl/base/scope.h"

#define REFUSE_ROW(sample, row, format, ...)                                                       \
    REFUSE_LINE((sample)->file, (row)->line, "\"%.100s\" " format, (row)->start, __VA_ARGS__)

static const char BLANK_IS_AMBIGUOUS[] = "is ambiguous: give --delimiter space if blanks split "
                                         "numbers, or --thousands space if they group digits";

enum { VALUES = CELL_NUMBER | CELL_DOUBTFUL };

/* Such as the dashes under a header. */
static bool is_rule(const struct text_row *row) {
    return row->start[strspn(row->start, "-=_+*#|,; \t")] == '\0' &&
           (strstr(row->start, "---") || strstr(row->start, "===") || strstr(row->start, "###"));
}

static bool is_filler(const struct text_row *row) {
    return is_rule(row) || (!row->filled_width && !strchr(row->start, '"'));
}

/* Whether it has the table's width, and is no title that a spreadsheet has padded. */
static bool spans_table(const struct sample *sample, const struct text_row *row) {
    return row->width == sample->width && row->filled_width >= smaller(2, row->width) &&
           !is_rule(row);
}

static size_t filled_width_from(const struct sample *sample, const struct text_row *row) {
    size_t width = 0;
    for (; row < sample->end; row++)
        width = larger(width, row->filled_width);
    return width;
}

/* Whether the rows from this one on start with their numbers, as pandas and R write them. */
static bool are_numbered(const struct sample *sample, const struct text_row *row) {
    long number = strncmp(row->start, "\"1\"", 3) == 0;
    while (row < sample->end &&
           (cell_label(row->cells[0]) == number++ || (!row->filled_width && number > 1)))
        row++;
    return row == sample->end;
}

/* Whether the row could be a header in spite of its numbers: it has a word over a number, pandas'
 * 0, 1, 2, a pivot's 1, 2, 3 or "city, 1, 2", years over other values, or rising whole numbers over
 * fractions. */
static bool may_be_header(const struct sample *sample, const struct text_row *row) {
    bool rises = true, counts = true, years = true, over_years = true;
    bool over_fractions = sample->reader.delimiter != ' ';
    bool from_one = over_fractions && row + 1 < sample->end;
    long labels = 0, last = -1;
    for (size_t i = 0; i < row->width; i++) {
        const char *cell = row->cells[i], *below = sample->typical->cells[i];
        if (cell_kind(cell) == CELL_WORD && cell_kind(below) == CELL_NUMBER)
            return true;
        from_one &= cell_label(cell) == (long)i + 1;
        if (cell_kind(cell) != CELL_NUMBER)
            continue;
        rises &= cell_label(cell) > last;
        last = cell_label(cell);
        counts &= last == labels++ || (last == (long)i && row->width > 2);
        years &= label_is_year(last);
        over_years &= label_is_year(cell_label(below));
        over_fractions &= strpbrk(below, ".,") != NULL;
    }
    return labels && rises &&
           (counts || (years && !over_years) || ((over_fractions || from_one) && labels > 1));
}

static const char *column_option(const struct sample *sample) {
    return sample->form->lacks_column_option ? "FILE:" : "--column ";
}

/* How to choose columns `first` to `last`, for a message. */
static const char *choice(const struct sample *sample, size_t first, size_t last) {
    return scope_print(first < last ? "%s%zu-%zu" : "%s%zu", column_option(sample), first, last);
}

/* Between blanks, "time (s)" is one name. */
static json_t *names_in(const struct sample *sample, const struct text_row *row) {
    json_t *names = scope_json(json_array());
    for (size_t i = 0; i < row->width; i++)
        if (!sample->reader.merges_blanks || !strspn(row->cells[i], "(["))
            json_array_append_new(names, json_string_nocheck(row->cells[i]));
    return names;
}

/* numpy.savetxt writes its header as a comment. */
static json_t *names_in_comment(const struct sample *sample) {
    json_t *names = scope_json(json_array());
    char *rest = sample->reader.comment, separators[] = {sample->reader.delimiter, '\t', 0};
    for (char *name; (name = strtok_r(rest, sample->width ? separators : ",; \t", &rest));)
        json_array_append_new(names, json_string_nocheck(name + strspn(name, " ")));
    return names;
}

/* R gives row names a column without a name. Between commas, a cell too many may as well be half of
 * a number. Separators may trail the header, or the rows. */
static bool place_names(struct text_layout *layout, const struct sample *sample,
                        const struct text_row *header, size_t names) {
    bool has_row_names = names + 1 == sample->width && sample->reader.delimiter != ',' &&
                         (header->start[0] == ' ' || sample->typical->start[0] == '"');
    for (size_t i = 0; i < layout->columns.count; i++)
        layout->columns.items[i].index += has_row_names;
    if (names >= sample->width)
        return smaller(names, header->filled_width) <= sample->width;
    return has_row_names ||
           (filled_width_from(sample, header + 1) <= names && !are_numbered(sample, header + 1));
}

static bool find_by_name(struct text_layout *layout, const struct sample *sample) {
    const struct text_form *form = sample->form;
    const struct text_row *top = sample->rows, *misfit = NULL;
    while (top < sample->typical && !spans_table(sample, top))
        top++;
    bool found = false, is_number = cell_kind(form->columns) == CELL_NUMBER;
    for (const struct text_row *row = sample->rows; (row <= top || row < sample->typical) && !found;
         row++) {
        struct scope *scope = scope_open();
        const json_t *names = names_in(sample, row);
        /* A number among the data is no name. */
        bool has_names = columns_by_name(&layout->columns, form->columns, names) &&
                         (!is_number || (row == top && may_be_header(sample, row)));
        misfit = has_names && !misfit ? row : misfit;
        if (!(found = has_names && place_names(layout, sample, row, json_array_size(names))))
            scope_close(scope);
        layout->has_title = found && row > sample->rows;
        layout->reader.skip_lines = row[row + 1 < sample->end && is_rule(row + 1)].last_line;
    }
    const json_t *names = names_in_comment(sample);
    if (!found && json_array_size(names) == sample->width) {
        found = columns_by_name(&layout->columns, form->columns, names);
        layout->reader.skip_lines = sample->rows->line - 1;
    }
    if (!found && misfit)
        return REFUSE_ROW(sample, misfit,
                          "names %zu of %zu columns; choose by number, which is one higher if rows "
                          "start with their own names; or see --delimiter and --decimal-comma",
                          misfit->width, sample->width);
    return (found && !layout->columns.repeated) ||
           REFUSE_ROW(sample, top, "has %s column \"%s\"; give a %s",
                      found ? "more than one" : "no", form->columns,
                      found ? "number" : "name or a number from 1, or --delimiter");
}

/* Only the wanted cells count, where they can be told. */
static bool is_data(const struct sample *sample, const struct text_row *row,
                    const struct columns *columns) {
    if (is_filler(row) || row->width != sample->width)
        return !is_filler(row) && !row_count(row, CELL_WORD);
    unsigned kinds = 0;
    for (size_t i = 0; i < (columns->count ? columns->count : row->width); i++)
        kinds |= cell_kind(row->cells[columns->count ? columns->items[i].index : i]);
    return kinds & VALUES ||
           (!(kinds & CELL_WORD) && (!row_count(row, CELL_WORD) || !may_be_header(sample, row)));
}

/* Whether the last line above the data could be a damaged row: "12 kg", "about 1.5", or a row of
 * words under a header. */
static bool may_be_row(const struct sample *sample, const struct text_row *row) {
    size_t values = row_count(row, VALUES);
    if (spans_table(sample, row))
        return values || (row > sample->rows && row[-1].last_line + 1 == row->line &&
                          spans_table(sample, row - 1));
    bool adjoins = row->last_line + 1 == row[1].line && !is_filler(row + 1);
    bool is_prose = sample->reader.merges_blanks && row->width > sample->width + values;
    return cell_kind(row->cells[0]) & VALUES ||
           (adjoins && values && !is_prose && row->start[0] != '#');
}

/* With no choice of columns every cell is taken, so none may be a name, or mere padding. */
static bool check_all_wanted(const struct sample *sample, const struct text_row *above,
                             const struct text_row *first) {
    size_t width = sample->width, filled_width = filled_width_from(sample, first), named = 1;
    size_t names = above && above->start[0] != '#' ? json_array_size(names_in(sample, above)) : 0;
    if (above && names == width && above->filled_width > 1) {
        while (!*above->cells[named - 1])
            named++;
        return REFUSE_ROW(sample, above,
                          "heads several named columns; choose by name, "
                          "or take all that have names with %s",
                          choice(sample, named, smaller(width, above->filled_width)));
    }
    if (names + 1 == width || are_numbered(sample, first))
        return REFUSE_ROW(sample, first,
                          "may start with the row's name; give %s if it does, or %s if not",
                          choice(sample, 2, width), choice(sample, 1, width));
    return filled_width >= width || filled_width == 0 ||
           REFUSE_ROW(sample, first,
                      "ends with a separator, as every row does; give %s if that means nothing, or "
                      "%s if values are missing",
                      choice(sample, 1, filled_width), choice(sample, 1, width));
}

/* Numbers that choose columns may be names in the header, or may not count the rows' names. */
static const char *advice_for_header(const struct sample *sample, const struct text_row *header,
                                     const struct columns *chosen) {
    const char *skip = scope_print("--skip-lines %" PRIu64, header->last_line);
    bool has_row_names = !*header->cells[0] && spans_table(sample, header);
    if (!chosen->count && has_row_names)
        return scope_print("%s %s for a header", skip, choice(sample, 2, header->width));
    struct columns named;
    const char *list = sample->form->columns, *given = columns_as_numbers(chosen, 0), *meant;
    bool are_names =
        list && columns_by_name(&named, list, names_in(sample, header)) && !named.repeated;
    bool takes_row_names = false;
    for (size_t i = 0; i < chosen->count; i++)
        takes_row_names |= has_row_names && chosen->items[i].index == 0;
    meant = are_names ? columns_as_numbers(&named, 0) : columns_as_numbers(chosen, takes_row_names);
    if (strcmp(meant, given) == 0)
        return scope_print("%s for a header", skip);
    return scope_print(
        "%s %s%s for a header if \"%s\" %s, %s if it counts from the line's first cell", skip,
        column_option(sample), meant, list,
        are_names ? "is a name in it" : "counts from its first name", skip);
}

/* Outside a table's file, one row or one column is a plain list, and always data. */
static bool check_first_row(struct text_layout *layout, const struct sample *sample,
                            const struct text_row *above, const struct text_row *first) {
    const struct text_form *form = sample->form;
    bool is_list = (sample->width == 1 || sample->end == sample->rows + 1) &&
                   !has_extension(sample->file->name, ".csv .tsv");
    bool by_commas = sample->reader.delimiter == ',';
    if (sample->width > 1 && !form->delimiter && (by_commas || !is_list) &&
        !sample_proves_delimiter(sample))
        return REFUSE_ROW(sample, sample->typical, "%s",
                          by_commas ? COMMA_IS_AMBIGUOUS : BLANK_IS_AMBIGUOUS);
    if (above && above->width == 2 && sample->width == 2 && filled_width_from(sample, above) == 1 &&
        !form->columns)
        columns_by_number(&layout->columns, "1", sample->width); /* a padded column */
    layout->reader.trims = is_list && !layout->columns.count;
    bool has_header = above && (sample->width == 1 || spans_table(sample, above));
    bool lacks_first = !*first->cells[0] && first->filled_width > 0;
    if (!is_list && !has_header && !form->skip_is_given && first->width == sample->width &&
        (lacks_first || may_be_header(sample, first)))
        return REFUSE_ROW(sample, first,
                          "may be a header or a row; give %s, or --skip-lines %" PRIu64
                          " for a row",
                          advice_for_header(sample, first, &layout->columns), first->line - 1);
    return is_list || layout->columns.count || sample->width == 1 ||
           check_all_wanted(sample, above, first);
}

static bool find_by_position(struct text_layout *layout, const struct sample *sample) {
    const struct text_row *first = sample->rows, *above = NULL;
    for (; first < sample->end && !is_data(sample, first, &layout->columns); first++)
        above = is_filler(first) ? above : first;
    if (above && first == sample->end)
        return REFUSE_ROW(sample, above, "is not a row of numbers%s",
                          "; see --column and --delimiter");
    if (above && may_be_row(sample, above))
        return REFUSE_ROW(sample, above, "is not a row of numbers; correct it, or give %s",
                          advice_for_header(sample, above, &layout->columns));
    bool is_titled = above && !spans_table(sample, above) && sample->width > 1;
    while (!is_titled &&
           (first == sample->end || (first > sample->rows && !first[-1].filled_width)))
        first--;
    layout->reader.skip_lines = first->line - 1;
    layout->has_title = is_titled || (above && above > sample->rows);
    return check_first_row(layout, sample, above, first);
}

/* Under several rows of names, pandas gives the name of its index a row of its own. */
static bool check_index_name(const struct sample *sample) {
    const struct text_row *row = sample->rows;
    while (row < sample->end && !*row->cells[0] && row_count(row, CELL_WORD))
        row++;
    return row < sample->rows + 2 || row == sample->end || !*row->cells[0] ||
           row->filled_width == row->width || row_count(row, VALUES | CELL_MISSING) ||
           REFUSE_ROW(sample, row,
                      "may end the header; number the columns, and give --skip-lines %" PRIu64
                      " if it does, or --skip-lines %" PRIu64 " if values are missing",
                      row->last_line, row->line - 1);
}

/* Without rows, only a comment or a skipped header can show that the columns exist. */
static bool find_without_rows(struct text_layout *layout, const struct sample *sample) {
    const char *list = sample->form->columns;
    const json_t *names = names_in_comment(sample);
    return !list || (sample->form->skip_lines && !list[strspn(list, "0123456789,-")]) ||
           columns_by_number(&layout->columns, list, json_array_size(names)) ||
           columns_by_name(&layout->columns, list, names) ||
           refuse("%s has no header or rows, so no column \"%s\"; check what wrote it",
                  sample->file->name, list);
}

bool text_find_layout(struct text_layout *layout, const struct file *file,
                      const struct text_form *form) {
    const struct sample *sample = sample_read(file, form);
    if (!sample || sample->reader.trouble)
        return sample && REFUSE_LINE(file, sample->reader.line, "%s", sample->reader.trouble);
    layout->reader.delimiter = sample->reader.delimiter;
    layout->reader.merges_blanks = sample->reader.merges_blanks;
    layout->reader.skip_lines = form->skip_lines;
    if (sample->end == sample->rows)
        return find_without_rows(layout, sample);
    if (form->columns && !columns_by_number(&layout->columns, form->columns, sample->width))
        return check_index_name(sample) && find_by_name(layout, sample);
    return check_index_name(sample) && find_by_position(layout, sample);
}
