/* Finds, from a file's first rows, its delimiter, where its data begins and which columns are
 * wanted. A line above the data is passed over only if it cannot be a damaged row of it. */
#pragma once

#include "client/ctl/format/text_columns.h"
#include "client/ctl/format/text_sample.h"

#define COMMA_IS_AMBIGUOUS                                                                         \
    "is ambiguous: give --delimiter , if commas split numbers, "                                   \
    "--decimal-comma if they start fractions, or --thousands , if they group digits"

struct text_layout {
    struct row_reader reader; /* how to split the data, and how many lines lie above it */
    struct columns columns;
    bool has_title; /* some of those lines are neither the header nor comments */
};

/* Leaves the handlers of layout->reader as they are. */
bool text_find_layout(struct text_layout *layout, const struct file *file,
                      const struct text_form *form);
