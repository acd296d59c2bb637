#include "client/ctl/checkpoint/settings.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/format/json_file.h"

#include <unistd.h>

#define MODELOPT_FILE "hf_quant_config.json"
#define USUAL_KEY "quantization_config"

static const char QUANTIZATION_KEYS[] =
    USUAL_KEY " compression_config quantization _quantization_metadata";
static const char QUANTIZATION_FILES[] = MODELOPT_FILE " quant*_config.json recipe.yaml";

/* Methods whose weights are their codes times their scales. */
static const char PLAIN_METHODS[] = "fp8 fbgemm_fp8 compressed-tensors modelopt* mxfp4 mxfp8";

/* Such as text_config, or an encoder-decoder model's "decoder". */
static bool is_part(const char *key, const json_t *value) {
    return (has_extension(key, "_config") || json_object_get(value, "model_type") ||
            json_object_get(value, USUAL_KEY)) &&
           !matches_one_of(QUANTIZATION_KEYS, key);
}

static void collect_quantizations(json_t *config, json_t *found) {
    const char *key;
    json_t *value;
    json_object_foreach (config, key, value) {
        if (is_part(key, value))
            collect_quantizations(value, found);
        else if (matches_one_of(QUANTIZATION_KEYS, key) && json_object_size(value) > 0)
            json_array_append(found, value);
    }
}

static bool read_if_present(struct model *model, const char *name, json_t **settings) {
    const char *path = scope_print("%s/%s", model->settings_folder, name);
    if (access(path, F_OK) != 0)
        return true;
    *settings = json_file_read(path);
    collect_quantizations(*settings, model->quantizations);
    return *settings;
}

bool settings_read(struct model *model) {
    if (model->quantizations || !model->settings_folder)
        return true;
    json_t *modelopt = NULL;
    model->quantizations = scope_json(json_array());
    if (!read_if_present(model, MODEL_CONFIG, &model->config) ||
        !read_if_present(model, MODELOPT_FILE, &modelopt))
        return false;
    json_object_set_new(json_object_get(modelopt, "quantization"), "quant_method",
                        json_string("modelopt"));
    return true;
}

const char *setting_text(const json_t *config, const char *key) {
    return json_string_value(json_object_get(config, key));
}

const char *settings_method(const struct model *model) {
    const char *method = setting_text(json_array_get(model->quantizations, 0), "quant_method");
    return method ? method : "by an unnamed method";
}

bool settings_check_undoable(const struct model *model) {
    size_t i;
    json_t *quantization;
    json_array_foreach (model->quantizations, i, quantization) {
        const char *method = setting_text(quantization, "quant_method");
        if (method && !matches_one_of(PLAIN_METHODS, method))
            return refuse("%s is quantized (%s), in a layout that is not read; undo it with the "
                          "tool that made it",
                          model->path, method);
        if (json_object_size(json_object_get(quantization, "transform_config")) > 0)
            return refuse("%s: its transform_config rotates the weights, which applying the scales "
                          "does not undo; use the tool that made it",
                          model->path);
    }
    return true;
}

static void add_tile(json_t *tiles, const json_t *rows, const json_t *columns) {
    if (json_integer_value(rows) > 0 && json_integer_value(columns) > 0)
        json_array_append_new(tiles, json_pack("[OO]", rows, columns));
}

static void add_block(json_t *tiles, const json_t *block) {
    add_tile(tiles, json_array_get(block, 0), json_array_get(block, 1));
}

json_t *settings_tiles(const struct model *model) {
    json_t *tiles = json_array(), *one = json_integer(1), *quantization, *group;
    const char *name;
    size_t i;
    json_array_foreach (model->quantizations, i, quantization) {
        add_block(tiles, json_object_get(quantization, "weight_block_size"));
        json_object_foreach (json_object_get(quantization, "config_groups"), name, group) {
            const json_t *weights = json_object_get(group, "weights");
            add_block(tiles, json_object_get(weights, "block_structure"));
            add_tile(tiles, one, json_object_get(weights, "group_size"));
        }
    }
    json_decref(one);
    return tiles;
}

/* Returns whether the config itself, as against its parts, names a type. */
static bool replace_types(json_t *config, const char *name) {
    bool found = false;
    const char *key;
    json_t *value;
    json_object_foreach (config, key, value) {
        if (json_is_string(value) && (strcmp(key, "dtype") == 0 || strcmp(key, "torch_dtype") == 0))
            found |= json_string_set(value, name) == 0;
        else if (is_part(key, value))
            replace_types(value, name);
    }
    return found;
}

/* Only transformers is sure to take a new key: other libraries pass theirs to a constructor. */
void settings_set_type(json_t *config, gpujob_type type) {
    const char *name =
        scope_print("%sfloat%zu", type == GPUJOB_BF16 ? "b" : "", 8 * gpujob_type_size(type));
    if (gpujob_type_is_float(type) && !is_fp8(type) && !replace_types(config, name) &&
        setting_text(config, "model_type"))
        json_object_set_new(config, "torch_dtype", json_string(name));
}

void settings_set_quantization(json_t *config, json_t *quantization) {
    json_object_set(config, USUAL_KEY, quantization);
}

void settings_remove_quantization(json_t *settings) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(settings, next, key, value) {
        if (is_part(key, value))
            settings_remove_quantization(value);
        else if (matches_one_of(QUANTIZATION_KEYS, key))
            json_object_del(settings, key);
    }
}

bool is_quantization_file(const char *name) { return matches_one_of(QUANTIZATION_FILES, name); }
