/* What a model's JSON files and metadata say of its weights' type and quantization. */
#pragma once

#include "client/ctl/checkpoint/model.h"

#define MODEL_CONFIG "config.json"

/* Reads the config in the folder, or beside the file. */
bool settings_read(struct model *model);

/* A string of the config, or of one of its parts; NULL if there is none. */
const char *setting_text(const json_t *config, const char *key);

static inline bool settings_say_quantized(const struct model *model) {
    return json_array_size(model->quantizations) > 0;
}

/* Such as "awq", for messages. */
const char *settings_method(const struct model *model);

/* Refuses a quantization of which there is more to undo than applying the scales. */
bool settings_check_undoable(const struct model *model);

/* The tiles that the settings give scales to, as a new array of [rows, columns]. */
json_t *settings_tiles(const struct model *model);

void settings_set_type(json_t *config, gpujob_type type);
void settings_set_quantization(json_t *config, json_t *quantization);

/* From a config and its parts, from Mistral's params.json, or from a shard's metadata. */
void settings_remove_quantization(json_t *settings);

/* Whether a file of this name says nothing but how the weights were quantized. */
bool is_quantization_file(const char *name);
