#include "client/ctl/format/text_rows.h"

#include "client/ctl/base/array.h"
#include "client/ctl/base/progress.h"
#include "client/ctl/base/scope.h"

#include <iconv.h>
#include <inttypes.h>

enum { BLOCK_SIZE = 256 << 10, DECODE_BLOCK = 16 << 10, LONGEST_CELL = 16 << 20 };
enum { CSV_OPTIONS = CSV_APPEND_NULL | CSV_EMPTY_IS_NULL };

static const char BYTE_ORDER_MARK[] = "\ufeff";

static void close_converter(void *converter) { iconv_close(converter); }

bool text_decode(struct file *file) {
    if (!file_starts_with(file, "\xff\xfe") && !file_starts_with(file, "\xfe\xff"))
        return true;
    struct file from = *file;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1 || !file_scratch(file, from.size))
        return refuse("%s: cannot decode UTF-16: %m", from.name);
    scope_defer(close_converter, converter);
    char input[DECODE_BLOCK], output[2 * DECODE_BLOCK], *source, *target;
    for (uint64_t offset = 0; offset < from.size; offset += (uint64_t)(source - input)) {
        size_t unread = smaller(from.size - offset, sizeof input), room = sizeof output;
        if (!file_read(&from, offset, source = input, unread))
            return false;
        target = output;
        iconv(converter, &source, &unread, &target, &room);
        if (source == input || !file_write(file, file->size, output, sizeof output - room))
            return refuse("%s: invalid UTF-16 at byte %" PRIu64, from.name, offset);
        file->size += sizeof output - room;
    }
    file->name = from.name;
    return true;
}

static void pass_cell(void *text, size_t length, void *context) {
    (void)length;
    struct row_reader *reader = context;
    if ((text || !reader->merges_blanks) && !reader->stop)
        reader->cell(reader->context, text);
}

static void pass_row(int terminator, void *context) {
    (void)terminator;
    struct row_reader *reader = context;
    reader->state = BETWEEN_ROWS;
    if (!reader->stop)
        reader->row(reader->context);
}

static void feed(struct row_reader *reader, char *text, size_t length) {
    for (char *tab = text; reader->merges_blanks && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    reader->row_bytes += length;
    if (csv_parse(&reader->csv, text, length, pass_cell, pass_row, reader) < length ||
        csv_get_buffer_size(&reader->csv) > LONGEST_CELL)
        reader->trouble = "a quote is never closed, or a cell is too long";
}

static bool is_comment(const char *text) { return text[0] == '#' && (!text[1] || text[1] == ' '); }

/* After a word, " # " may be part of a cell; so only numbers can have a comment beside them. */
static void cut_trailing_comment(char *text) {
    char *mark = strchr(text, '#');
    if (mark && mark > text && strchr(" \t", mark[-1]) && is_comment(mark) &&
        text + strspn(text, "0123456789+-.,; \teEnaif") == mark)
        mark[-1] = '\0';
}

/* Returns the part of the line to split, or NULL. */
static char *begin_line(struct row_reader *reader, char *text, bool ends_line) {
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) /* anywhere, after cat */
        text += strlen(BYTE_ORDER_MARK);
    size_t indent = strspn(text, " \t");
    const char *first =
        reader->merges_blanks || !memchr(text, reader->delimiter, indent) ? text + indent : text;
    reader->line = reader->last_line;
    reader->state = IN_SKIPPED_LINE;
    if (reader->line > reader->skip_lines && is_comment(first) && !*reader->start)
        memcpy(reader->comment, first + 1, strlen(first));
    if (reader->line <= reader->skip_lines || (!*first && ends_line) || is_comment(first))
        return NULL;
    reader->state = IN_ROW;
    if (ends_line)
        cut_trailing_comment(text);
    *(char *)mempcpy(reader->start, text, strnlen(text, sizeof reader->start - 1)) = '\0';
    return text;
}

/* A line that is longer than a block comes in parts. */
static void take_part(struct row_reader *reader, char *text, bool ends_line) {
    if (reader->state == BETWEEN_ROWS)
        text = begin_line(reader, text, ends_line);
    if (reader->state == IN_ROW) {
        /* A stray quote is harmless within its line. Beyond that it would swallow rows. */
        csv_set_opts(&reader->csv, CSV_OPTIONS | CSV_STRICT * (reader->line < reader->last_line));
        size_t length = strlen(text);
        if (reader->trims && ends_line && length > 1 && text[length - 1] == reader->delimiter)
            length--;
        feed(reader, text, length);
        if (ends_line)
            feed(reader, (char[]){"\n"}, 1);
    } else if (ends_line) {
        reader->state = BETWEEN_ROWS;
    }
    reader->last_line += ends_line;
}

/* Returns the bytes that it took. A line that the block cuts is left for the next, unless it fills
 * this one. */
static size_t take_block(struct row_reader *reader, char *block, size_t size, bool is_last) {
    char *text = block, *limit = block + size - !is_last; /* CR needs a look at the next byte */
    while (text < limit && !reader->stop && !reader->trouble) {
        char *end = text + strcspn(text, "\r\n");
        bool ends_line = end < limit || is_last;
        if (!*end && end < block + size) {
            reader->line = reader->last_line;
            reader->trouble = "this is not text (it holds a NUL byte); name raw numbers *.bin, and "
                              "give their --type";
        } else if (ends_line || text == block) {
            char *next = ends_line ? end + 1 + (end[0] == '\r' && end[1] == '\n') : limit;
            *(ends_line ? end : limit) = '\0';
            take_part(reader, text, ends_line);
            text = next;
        } else {
            break;
        }
    }
    return (size_t)(text - block);
}

bool rows_read(struct row_reader *reader, const struct file *file) {
    csv_init(&reader->csv, CSV_OPTIONS);
    csv_set_delim(&reader->csv, (unsigned char)reader->delimiter);
    csv_set_blk_size(&reader->csv, BLOCK_SIZE / 4);
    char *block = scope_allocate(smaller(file->size, BLOCK_SIZE) + 1, 1);
    reader->comment = scope_allocate(smaller(file->size, BLOCK_SIZE) + 1, 1);
    uint64_t offset = 0;
    bool is_read = true;
    reader->last_line = 1;
    progress_begin(file->size);
    for (size_t size; offset < file->size && !reader->stop && !reader->trouble; offset += size) {
        size = smaller(file->size - offset, BLOCK_SIZE);
        if (!(is_read = file_read(file, offset, block, size)))
            break;
        block[size] = '\0';
        size = take_block(reader, block, size, offset + size == file->size);
        reader->stop |= reader->byte_limit && reader->row_bytes > reader->byte_limit;
        progress_advance(size);
    }
    if (reader->state == IN_ROW && offset >= file->size && !reader->trouble)
        reader->trouble = "a quote is never closed";
    progress_end();
    csv_free(&reader->csv);
    return is_read;
}
