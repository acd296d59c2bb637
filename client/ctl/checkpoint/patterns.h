/* Shell patterns on whole names, as --only and --except take them. */
#pragma once

#include "client/ctl/options.h"

bool matches(const char *pattern, const char *name);
bool matches_one_of(const char *patterns, const char *name); /* which spaces split */

bool is_chosen(const char *name, const struct options *options);

/* Whether --only gives the name itself, which overrides the rules on what to leave alone. */
bool is_named_outright(const char *name, struct words only);
