#include "client/ctl/checkpoint/folder.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/settings.h"
#include "client/ctl/format/json_file.h"

static const char *below_top(const struct folder *folder, const char *name) {
    return scope_print("%s%s", folder->prefix, name);
}

/* The new folder may be an empty one inside the old. */
bool folder_add_subfolders(const struct output *output, const struct checkpoint *checkpoint) {
    for (const struct folder *folder = checkpoint->folders; folder; folder = folder->next)
        if (*folder->prefix && !same_file(folder->path, output->path) &&
            !output_add_folder(output, folder->prefix))
            return false;
    return true;
}

static bool write_json(const struct output *output, const char *name, const json_t *object) {
    INNER_SCOPE;
    struct file file;
    return object && output_add_file(output, name, &file) && json_file_write(&file, object) &&
           file_finish(&file);
}

bool folder_add_index(const struct output *output, const struct model *model,
                      const struct shard *shards) {
    json_t *map = json_object(), *metadata = json_object_get(model->index, "metadata");
    uint64_t total = 0;
    for (const struct shard *shard = shards; shard < shards + model->shard_count; shard++) {
        for (size_t i = 0; i < shard->contents.count; i++) {
            json_object_set_new(map, shard->contents.tensors[i].name, json_string(shard->name));
            total += array_bytes(&shard->contents.tensors[i].array);
        }
    }
    if (!json_is_object(metadata))
        json_object_set_new(model->index, "metadata", metadata = json_object());
    json_object_set_new(metadata, "total_size", json_integer((json_int_t)total));
    json_object_set_new(model->index, "weight_map", map);
    return write_json(output, below_top(model->folder, model->index_name), model->index);
}

static const json_t *updated_config(const struct model_plan *plan) {
    json_t *config = plan->model->config;
    if (plan->dequantizes)
        settings_remove_quantization(config);
    if (plan->quantization)
        settings_set_quantization(config, plan->quantization);
    /* It names the type in which the model loads, which is that of most of its weights. */
    if (plan->quantization)
        settings_set_type(config, scheme_model_type(plan->scheme));
    else if (plan_target_prevails(plan))
        settings_set_type(config, plan->options->to);
    return config;
}

/* A link to a file is followed, since Hugging Face's cache is made of them. */
static bool copy_file(const struct output *output, const char *path, const char *name) {
    struct file from, to;
    FILE *stream;
    return file_open(&from, path) && output_add_file(output, name, &to) &&
           (stream = file_stream(&to, "w")) && file_send(&from, stream, to.name) &&
           file_finish(&to);
}

/* `plan` is NULL in a folder that has no weights. */
static bool add_entry(const struct output *output, const struct folder *folder,
                      const struct folder_entry *entry, const struct model_plan *plan) {
    const char *name = below_top(folder, entry->name);
    bool dequantizes = plan && plan->dequantizes;
    if (entry->kind == ENTRY_SHARD || entry->kind == ENTRY_INDEX)
        return true;
    if (entry->kind == ENTRY_LEFT_OUT || (dequantizes && is_quantization_file(entry->name))) {
        note("%s is not copied: %s", entry->path,
             entry->reason ? entry->reason : "it describes the old weights");
        return true;
    }
    if (plan && strcmp(entry->name, MODEL_CONFIG) == 0)
        return write_json(output, name, updated_config(plan));
    if (dequantizes && strcmp(entry->name, "params.json") == 0) {
        json_t *parameters = json_file_read(entry->path);
        settings_remove_quantization(parameters);
        return write_json(output, name, parameters);
    }
    if (entry->kind == ENTRY_UNREAD)
        note("%s is copied, not converted", entry->path);
    return copy_file(output, entry->path, name);
}

bool folder_add_other_files(const struct output *output, const struct checkpoint *checkpoint,
                            const struct model_plan *plans) {
    const struct model_plan *next = plans, *end = plans + checkpoint->model_count;
    for (const struct folder *folder = checkpoint->folders; folder; folder = folder->next) {
        const struct model_plan *plan = next < end && next->model->folder == folder ? next++ : NULL;
        for (size_t i = 0; i < folder->count; i++) {
            INNER_SCOPE;
            if (!add_entry(output, folder, &folder->entries[i], plan))
                return false;
        }
    }
    return true;
}
