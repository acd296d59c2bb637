#include "client/ctl/checkpoint/patterns.h"

#include <fnmatch.h>
#include <string.h>

bool matches(const char *pattern, const char *name) {
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool matches_one_of(const char *patterns, const char *name) {
    for (char *rest = strdupa(patterns); rest;)
        if (matches(strsep(&rest, " "), name))
            return true;
    return false;
}

static bool matches_any(struct words patterns, const char *name) {
    for (size_t i = 0; i < patterns.count; i++)
        if (matches(patterns.items[i], name))
            return true;
    return false;
}

bool is_chosen(const char *name, const struct options *options) {
    return (!options->only.count || matches_any(options->only, name)) &&
           !matches_any(options->except, name);
}

bool is_named_outright(const char *name, struct words only) {
    for (size_t i = 0; i < only.count; i++)
        if (strcmp(only.items[i], name) == 0)
            return true;
    return false;
}
