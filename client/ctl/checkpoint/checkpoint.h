/* What a user names: a safetensors file, or a folder with a model and any nested ones. */
#pragma once

#include "client/ctl/checkpoint/model.h"

struct checkpoint {
    const char *path;
    struct folder *folders; /* NULL for a file */
    struct model *models;   /* at least one */
    size_t model_count, tensor_count;
};

/* `except` may name weight files to leave out, as for inventory_take. NULL on failure. */
struct checkpoint *checkpoint_open(const char *path, struct words except, bool except_is_shared);

struct checkpoint *checkpoint_of_array(const char *name, const struct array *array);

/* The tensor with this label, or for NULL the first, and its model; NULL if there is none. */
const struct tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *label,
                                     struct model **model);

/* Refuses a pattern that matches no tensor, since it is probably mistyped. */
bool checkpoint_check_patterns(const struct checkpoint *checkpoint, struct words only,
                               struct words except);
