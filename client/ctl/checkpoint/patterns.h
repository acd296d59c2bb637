/* Shell patterns on whole names, as --only and --except take them. */
#pragma once

#include "client/ctl/options.h"

bool matches(const char *pattern, const char *name);
bool matches_any(const char *const *patterns, size_t count, const char *name);
#define MATCHES_ANY(array, name) matches_any(array, sizeof(array) / sizeof *(array), name)

bool is_chosen(const char *name, struct words only, struct words except);

/* Whether --only gives the name itself, which overrides the rules on what to leave alone. */
bool is_named_outright(const char *name, struct words only);
