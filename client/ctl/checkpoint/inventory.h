/* Every file under a model's folder, and what each one is. */
#pragma once

#include "client/ctl/checkpoint/patterns.h"

enum entry_kind {
    ENTRY_PLAIN,
    ENTRY_SHARD,
    ENTRY_INDEX,
    ENTRY_UNREAD,   /* may hold weights that no safetensors file has */
    ENTRY_LEFT_OUT, /* of any copy */
};

struct folder_entry {
    const char *name, *path;
    enum entry_kind kind;
    const char *reason; /* why it is left out */
    bool is_weights;
};

struct folder {
    const char *path;
    const char *prefix; /* "" at the top, and below it such as "unet/" */
    struct folder_entry *entries;
    size_t count;
    const struct folder *parent;
    struct folder *next; /* a folder comes before those inside it */
};

/* Leaves out the weight files that `except` names, which must exist unless it is shared with
 * another input. Refuses a folder whose only weights cannot be read. NULL on failure. */
struct folder *inventory_take(const char *path, struct words except, bool except_is_shared);

struct folder_entry *folder_find(const struct folder *folder, const char *name);

/* Whether a pattern is for weight files, as it is if it ends like the name of one. */
bool is_file_pattern(const char *pattern);
