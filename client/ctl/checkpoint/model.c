#include "client/ctl/checkpoint/model.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/format/json_file.h"

#include <stdlib.h>

static const char USUAL_FILE[] = "model.safetensors";

/* In model-00001-of-00003.safetensors, where "00001" and "-of-" begin. NULL in other names. */
struct numbering {
    const char *number, *of;
};

static struct numbering numbering_of(const char *name) {
    for (const char *number = name; *number; number++) {
        const char *of = number + strspn(number, "0123456789");
        if (of > number && matches("[-_]of[-_][0-9]*", of))
            return (struct numbering){number, of};
    }
    return (struct numbering){0};
}

/* Sets of names are JSON objects. */
static void add_name(json_t *names, const char *name) {
    json_object_set_new_nocheck(names, name, json_true());
}

static bool refuse_rivals(const struct folder *folder, const char *one, const char *other) {
    struct numbering shard = numbering_of(other);
    return refuse("%s: holds two rival sets of weights, in %s and in %s; move one away, or leave "
                  "its files out with --except '%s%s'",
                  folder->path, one, other, folder->prefix,
                  shard.of ? scope_print("%.*s*%s", (int)(shard.number - other), other, shard.of)
                           : other);
}

/* An index can only choose among the folder's own files, so it never steers a path. */
static bool list_shards(const struct folder *folder, const char *path, json_t *index,
                        json_t *shards) {
    json_t *map = json_object_get(index, "weight_map"), *file;
    const char *name;
    if (!json_is_object(map))
        return refuse("%s: has no weight_map", path);
    json_object_foreach (map, name, file) {
        const char *shard = json_is_string(file) ? json_string_value(file) : "";
        const struct folder_entry *entry = folder_find(folder, shard);
        if (!entry || entry->kind != ENTRY_SHARD)
            return refuse("%s: puts %s in \"%s\", which is not a .safetensors file in the folder; "
                          "fetch the whole model again",
                          path, name, shard);
        add_name(shards, shard);
    }
    return true;
}

/* It is if --except left out its shards, or if one file has replaced them all. */
static bool is_left_over(const struct folder *folder, const char *index_name, json_t *index) {
    int stem = (int)(strstr(index_name, ".index") - index_name);
    bool is_replaced = folder_find(folder, scope_print("%.*s", stem, index_name));
    const char *name;
    json_t *file;
    json_object_foreach (json_object_get(index, "weight_map"), name, file) {
        const struct folder_entry *entry =
            json_is_string(file) ? folder_find(folder, json_string_value(file)) : NULL;
        if (entry && entry->kind == ENTRY_SHARD)
            return false;
        is_replaced |= entry != NULL;
    }
    return is_replaced;
}

static bool read_index(struct model *model, struct folder_entry *entry, json_t *shards) {
    json_t *index = json_file_read(entry->path);
    if (!index)
        return false;
    if (is_left_over(model->folder, entry->name, index)) {
        entry->kind = ENTRY_LEFT_OUT;
        entry->reason = "none of the shards that it lists is read";
        return true;
    }
    if (model->index)
        return refuse("%s: holds two rival sets of weights, listed in %s and in %s; move one away, "
                      "or leave its shards out with --except '%sNAME*.safetensors'",
                      model->path, model->index_name, entry->name, model->folder->prefix);
    model->index = index;
    model->index_name = entry->name;
    return list_shards(model->folder, entry->path, index, shards);
}

/* Without an index, a name such as model-00001-of-00003.safetensors still tells of the others. */
static bool list_numbered_shards(const struct folder *folder, const char *name, json_t *shards) {
    const char *number = numbering_of(name).number, *of = numbering_of(name).of;
    long total = strtol(of + strlen("-of-"), NULL, 10), first = strtol(number, NULL, 10) > 0;
    for (long i = first;; i++) {
        const char *shard =
            scope_print("%.*s%0*ld%s", (int)(number - name), name, (int)(of - number), i, of);
        const struct folder_entry *entry = folder_find(folder, shard);
        if (!entry || entry->kind != ENTRY_SHARD)
            return i - first >= total ||
                   refuse("%s: the shard %s is missing; save or fetch the whole model again",
                          folder->path, shard);
        add_name(shards, shard);
    }
}

/* Leaves `shards` empty where nothing marks out a set, and then all the files are one. */
static bool choose_shards(struct model *model, struct folder *folder, json_t *shards) {
    struct folder_entry *end = folder->entries + folder->count,
                        *usual = folder_find(folder, USUAL_FILE);
    for (struct folder_entry *entry = folder->entries; entry < end; entry++)
        if (entry->kind == ENTRY_INDEX && !read_index(model, entry, shards))
            return false;
    if (!model->index && usual && usual->kind == ENTRY_SHARD)
        add_name(shards, USUAL_FILE);
    for (struct folder_entry *entry = folder->entries; entry < end && !json_object_size(shards);
         entry++)
        if (entry->kind == ENTRY_SHARD && numbering_of(entry->name).of &&
            !list_numbered_shards(folder, entry->name, shards))
            return false;
    return true;
}

static bool read_shard(struct model *model, const char *name, struct file file) {
    struct shard *shard = &model->shards[model->shard_count++];
    *shard = (struct shard){name, {.file = file}};
    return safetensors_read_header(&shard->contents);
}

static bool open_shard(struct model *model, const struct folder_entry *entry) {
    struct scope *scope = scope_open();
    struct file file;
    if (!file_open(&file, entry->path) || !check_not_foreign(&file))
        return false;
    if (!file_may_stay_open(&file)) {
        scope_close(scope);
        file.path = entry->path;
    }
    return read_shard(model, entry->name, file);
}

static bool gather_tensors(struct model *model) {
    size_t total = 0;
    for (size_t i = 0; i < model->shard_count; i++)
        total += model->shards[i].contents.count;
    model->tensors = scope_allocate(total, sizeof(void *));
    model->positions = scope_json(json_object());
    for (const struct shard *shard = model->shards; shard < model->shards + model->shard_count;
         shard++) {
        for (size_t k = 0; k < shard->contents.count; k++) {
            const struct tensor *tensor = &shard->contents.tensors[k];
            const struct tensor *twin = model_find(model, tensor->name);
            if (twin && model->index)
                return refuse("%s is in both %s and %s; save the model again", tensor->name,
                              twin->array.file.name, tensor->array.file.name);
            if (twin)
                return refuse_rivals(model->folder, shard->name, basename(twin->array.file.name));
            json_object_set_new(model->positions, tensor->name,
                                json_integer((json_int_t)model->tensor_count));
            model->tensors[model->tensor_count++] = tensor;
        }
    }
    return true;
}

static bool check_index(const struct model *model) {
    const char *name;
    json_t *file;
    json_object_foreach (json_object_get(model->index, "weight_map"), name, file) {
        if (!model_find(model, name))
            return refuse("%s/%s: lists %s, which is not in %s", model->path, model->index_name,
                          name, json_string_value(file));
    }
    return true;
}

bool model_open_folder(struct model *model, struct folder *folder) {
    *model = (struct model){folder->path, folder, .settings_folder = folder->path,
                            .shards = scope_allocate(folder->count, sizeof *model->shards)};
    json_t *shards = scope_json(json_object());
    if (!choose_shards(model, folder, shards))
        return false;
    const char *first = json_object_iter_key(json_object_iter(shards));
    for (const struct folder_entry *entry = folder->entries;
         entry < folder->entries + folder->count; entry++) {
        if (entry->kind != ENTRY_SHARD)
            continue;
        if (first && !json_object_get(shards, entry->name))
            return refuse_rivals(folder, first, entry->name);
        if (!open_shard(model, entry))
            return false;
    }
    return gather_tensors(model) && check_index(model);
}

bool model_open_file(struct model *model, const char *path) {
    *model = (struct model){path, .settings_folder = folder_of(path),
                            .shards = scope_allocate(1, sizeof *model->shards)};
    struct file file = {0};
    return file_open(&file, path) && check_not_foreign(&file) &&
           read_shard(model, basename(path), file) && gather_tensors(model);
}

void model_of_array(struct model *model, const char *name, const struct array *array) {
    struct tensor *tensor = scope_allocate(1, sizeof *tensor);
    *tensor = (struct tensor){name, .array = *array};
    *model = (struct model){array->name, .shards = scope_allocate(1, sizeof *model->shards)};
    model->shards[model->shard_count++] = (struct shard){"", {.tensors = tensor, .count = 1}};
    gather_tensors(model);
}

const struct tensor *model_find(const struct model *model, const char *name) {
    const json_t *position = json_object_get(model->positions, name);
    return position ? model->tensors[json_integer_value(position)] : NULL;
}

size_t model_position(const struct model *model, const struct tensor *tensor) {
    return (size_t)json_integer_value(json_object_get(model->positions, tensor->name));
}

const struct tensor *model_find_sibling(const struct model *model, const char *name,
                                        const char *last) {
    INNER_SCOPE;
    int length = (int)(last_part_of(name) - name);
    return model_find(model, scope_print("%.*s%s", length, name, last));
}

const char *model_label(const struct model *model, const char *name) {
    return model->folder && model->folder->parent ? scope_print("%s%s", model->folder->prefix, name)
                                                  : name;
}

const char *module_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return scope_print("%.*s", dot ? (int)(dot - name) : 0, name);
}

const char *last_part_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}
