#include "client/ctl/checkpoint/patterns.h"

#include <fnmatch.h>
#include <string.h>

bool matches(const char *pattern, const char *name) {
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool matches_any(const char *const *patterns, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (matches(patterns[i], name))
            return true;
    return false;
}

bool is_chosen(const char *name, struct words only, struct words except) {
    return (!only.count || matches_any(only.items, only.count, name)) &&
           !matches_any(except.items, except.count, name);
}

bool is_named_outright(const char *name, struct words only) {
    for (size_t i = 0; i < only.count; i++)
        if (strcmp(only.items[i], name) == 0)
            return true;
    return false;
}
