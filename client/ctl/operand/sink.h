/* Where a result goes: a file, standard output or @name. The result is written to `array`, in any
 * order, and nobody sees any of it before the commit. It starts as zeros. */
#pragma once

#include "client/ctl/base/output.h"
#include "client/ctl/format/print.h"
#include "client/ctl/operand/source.h"

struct sink {
    struct array array;
    struct print_style style;
    struct output *output; /* NULL for standard output and @name */
    bool is_text;
    struct array named;
};

/* `origin`, which may be NULL, gives a safetensors file its tensor's name and its metadata. */
bool sink_open(struct sink *sink, const char *path, gpujob_type type, struct shape shape,
               struct print_style style, const struct source *origin);

/* Also reports the tallies, unless they are NULL. */
bool sink_commit(struct sink *sink, const gpujob_result *tallies);

/* For a result that is not printed: its type, shape and tallies as JSON, or else as notes. */
bool report_tallies(const struct array *result, struct print_style style,
                    const gpujob_result *tallies);
