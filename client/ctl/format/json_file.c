#include "client/ctl/format/json_file.h"

#include "client/ctl/base/scope.h"

#include <string.h>

enum { MAX_FILE_SIZE = 256 << 20, MAX_PLAIN_DIGITS = 18 };

/* Opens a marked string, in JSON text. */
static const char MARK[] = "\"\\u0001number:";

/* The length of the string, number or other character at the start of `text`. */
static size_t token_length(const char *text) {
    size_t length = 1;
    if (*text != '"')
        return strchr("-0123456789IN", *text) ? strcspn(text, ",]} \t\r\n\"\\") : 1;
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] != '\0');
}

static void mark_number(FILE *stream, const char *token, size_t length) {
    bool is_number = strchr("-0123456789IN", *token);
    if (is_number && (strspn(token, "-0123456789") < length || length > MAX_PLAIN_DIGITS))
        fprintf(stream, "%s%.*s\"", MARK, (int)length, token);
    else
        fwrite_unlocked(token, 1, length, stream);
}

static void unmark_number(FILE *stream, const char *token, size_t length) {
    if (strncmp(token, MARK, strlen(MARK)) == 0)
        fwrite_unlocked(token + strlen(MARK), 1, length - strlen(MARK) - 1, stream);
    else
        fwrite_unlocked(token, 1, length, stream);
}

static const char *rewrite(const char *text, void (*copy)(FILE *, const char *, size_t)) {
    char *result = NULL;
    size_t size;
    FILE *stream = open_memstream(&result, &size);
    if (!stream)
        return NULL;
    for (size_t length; *text; text += length)
        copy(stream, text, length = token_length(text));
    bool complete = !ferror(stream);
    complete &= fclose(stream) == 0;
    scope_memory(result);
    return complete ? result : NULL;
}

json_t *json_file_read(const char *path) {
    struct file file;
    if (!file_open(&file, path))
        return NULL;
    if (file.size > MAX_FILE_SIZE)
        return refuse_with_null("%s: too large to be a model's JSON file", path);
    char *text = scope_allocate(file.size + 1, 1);
    if (!file_read(&file, 0, text, file.size))
        return NULL;
    json_error_t error;
    json_t *object = scope_json(json_loads(rewrite(text, mark_number), 0, &error));
    if (!object)
        return refuse_with_null("%s: line %d: %s", path, error.line, error.text);
    return json_is_object(object) ? object : refuse_with_null("%s: not a JSON object", path);
}

bool json_file_write(const struct file *file, const json_t *object) {
    const char *marked = scope_memory(json_dumps(object, JSON_INDENT(2)));
    const char *text = marked ? rewrite(marked, unmark_number) : NULL;
    if (!text)
        return refuse("cannot write %s: out of memory", file->name);
    return file_write(file, 0, text, strlen(text)) && file_write(file, strlen(text), "\n", 1);
}
