#include "client/ctl/format/text_cell.h"

#include "gpujob.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GROUPS = 7 };

static const char DIGITS[] = "0123456789";

bool cell_is_one_of(const char *text, const char *words) {
    char needle[32];
    return snprintf(needle, sizeof needle, "|%s|", text) < (int)sizeof needle &&
           strcasestr(words, needle);
}

static bool skip(const char **text, const char *prefix) {
    bool found = **text == *prefix && strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* The end of "1,234,567", or of India's "12,34,567", for the mark ','; or NULL. */
static const char *after_groups(const char *text, char mark) {
    size_t digits = strspn(text, DIGITS), groups = 1;
    if (digits < 1 || digits > 3 || *text == '0')
        return NULL;
    for (text += digits; *text == mark && groups++ < MAX_GROUPS; text += 1 + digits)
        if ((digits = strspn(text + 1, DIGITS)) != 3 && digits != 2)
            return NULL;
    return groups > 1 && digits == 3 ? text : NULL;
}

bool cell_is_grouped(const char *text, char mark) {
    const char *rest = after_groups(text + strcspn(text, DIGITS), mark);
    return rest && !strpbrk(rest, DIGITS);
}

static void drop_thousands(char *text, char mark) {
    const char *rest = mark ? after_groups(text + strspn(text, "+-"), mark) : NULL;
    if (!rest || *rest == mark || strpbrk(rest, "eE"))
        return;
    for (char *kept = text; (*kept = *text); text++)
        kept += *text != mark || text >= rest;
}

const char *cell_respell(const char *cell, char thousands, char plain[CELL_PLAIN_SIZE]) {
    size_t length = 0, filled_length = 0;
    for (const char *text = cell; *text;) {
        if (length == CELL_PLAIN_SIZE - 1)
            return cell;
        if (!skip(&text, " ") && !skip(&text, "\xc2\xa0") && !skip(&text, "\u202f")) {
            plain[length++] = (char)(skip(&text, "\u2212") ? '-' : *text++);
            filled_length = length;
        } else if (length > 0) {
            plain[length++] = ' ';
        }
    }
    plain[filled_length] = '\0';
    drop_thousands(plain, thousands);
    char *mark = plain + strcspn(plain, ".,");
    if (*mark == ',' && mark > plain && isdigit((unsigned char)mark[-1]) &&
        isdigit((unsigned char)mark[1]))
        *mark = '.';
    char *fortran_exponent = strpbrk(plain, "dD");
    if (fortran_exponent && (fortran_exponent[1] == '+' || fortran_exponent[1] == '-'))
        *fortran_exponent = 'e';
    if (strcasecmp(plain, "true") == 0 || strcasecmp(plain, "false") == 0)
        memcpy(plain, tolower((unsigned char)*plain) == 't' ? "1" : "0", 2);
    return plain;
}

static bool is_number(const char *text, char thousands) {
    gpujob_job job = {.output.type = GPUJOB_F64, .overflow = GPUJOB_OVERFLOW_IEEE};
    char plain[CELL_PLAIN_SIZE];
    uint64_t bits;
    text = cell_respell(text, thousands, plain);
    return gpujob_parse_number(text, &job, &bits, NULL, NULL) == GPUJOB_OK;
}

char cell_thousands_mark(const char *text) {
    const char *mark = ",. '";
    while (*mark && !is_number(text, *mark))
        mark++;
    return *mark;
}

/* Signs, brackets and currencies may come first. Full-width digits count as digits. */
static bool starts_like_number(const char *text) {
    for (; *text && (strchr("+-.,([{<>~=$' ", *text) || (unsigned char)*text >= 0x80); text++)
        if (strncmp(text, "\xef\xbc", 2) == 0 && (text[2] & 0xf0) == 0x90)
            return true;
    return isdigit((unsigned char)*text);
}

enum cell_kind cell_kind(const char *text) {
    if (!*text ||
        cell_is_one_of(text, "|na|n/a|#n/a|n.a.|<na>|null|none|nil|missing|-|--|?|.|\u2014|"))
        return *text ? CELL_MISSING : CELL_EMPTY;
    if (is_number(text, 0))
        return CELL_NUMBER;
    if (starts_like_number(text))
        return cell_thousands_mark(text) ? CELL_NUMBER : CELL_DOUBTFUL;
    /* In every language, a spreadsheet's errors are capitals after a #. */
    bool is_error = text[0] == '#' && text[1] && !strpbrk(text, "abcdefghijklmnopqrstuvwxyz");
    return is_error ? CELL_DOUBTFUL : CELL_WORD;
}

bool cell_is_hexadecimal(const char *text) {
    return text[0] == '0' && (text[1] == 'x' || text[1] == 'X') && !strpbrk(text, ".pP");
}

long cell_label(const char *text) {
    return *text && !text[strspn(text, DIGITS)] ? strtol(text, NULL, 10) : -1;
}

bool cell_is_integer(const char *text) { return cell_label(text + strspn(text, "+-")) >= 0; }
