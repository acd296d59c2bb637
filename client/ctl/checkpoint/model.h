/* One set of weights: a safetensors file, or the shards in one folder with their index. */
#pragma once

#include "client/ctl/checkpoint/inventory.h"
#include "client/ctl/format/safetensors.h"

struct shard {
    const char *name; /* in the folder; never has a slash */
    struct safetensors contents;
};

struct model {
    const char *path;
    const struct folder *folder; /* NULL for a file */
    struct shard *shards;
    size_t shard_count;
    const struct tensor **tensors; /* of all shards, in order */
    size_t tensor_count;
    json_t *positions; /* each name's place in `tensors` */
    const char *index_name;
    json_t *index; /* NULL if there is none */

    const char *settings_folder; /* NULL for a model made of an array */
    json_t *config;              /* NULL if there is none, or before settings_read */
    json_t *quantizations;       /* every quantization config that it has */
};

/* Refuses missing shards, and rival sets of weights. A folder with no weights gives no shards. */
bool model_open_folder(struct model *model, struct folder *folder);
bool model_open_file(struct model *model, const char *path);
void model_of_array(struct model *model, const char *name, const struct array *array);

const struct tensor *model_find(const struct model *model, const char *name);
size_t model_position(const struct model *model, const struct tensor *tensor);

/* A tensor beside the one so named, such as X.input_scale for X.weight; or NULL. */
const struct tensor *model_find_sibling(const struct model *model, const char *name,
                                        const char *last);

/* The name by which users know a tensor, which starts with the folder of a nested model. */
const char *model_label(const struct model *model, const char *name);

/* X for X.weight, and weight. */
const char *module_of(const char *name);
const char *last_part_of(const char *name);
