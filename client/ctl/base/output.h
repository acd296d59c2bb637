/* Outputs that appear whole or not at all. One is built out of sight, beside its destination, and
 * takes its name on commit; whatever is not committed goes when the scope closes. */
#pragma once

#include "client/ctl/base/file.h"

#include <string.h>

struct output {
    struct file file;
    const char *path;      /* the destination, with links followed */
    const char *temporary; /* NULL while the file has no name */
    bool is_folder, replaces;
    struct open_file *open_files; /* in a folder */
    FILE *stream;                 /* a device or pipe, which gets a copy of `file` on commit */
};

/* `size` is about how many bytes will be written. Each returns NULL on failure. */
struct output *output_create_file(const char *path, uint64_t size);
struct output *output_create_folder(const char *path);

/* A new file in a folder that is not yet committed. */
bool output_add_file(const struct output *folder, const char *name, struct file *file);
bool output_add_folder(const struct output *folder, const char *name);

/* The same for a file that is written until the commit. There may be more of them than descriptors.
 */
bool output_add_shard(struct output *folder, const char *name, struct file *file);

bool output_commit(struct output *output);

static inline bool is_standard_output(const char *path) { return !path || strcmp(path, "-") == 0; }
static inline bool is_named(const char *path) { return path && *path == '@'; }
