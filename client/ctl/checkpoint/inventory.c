#include "client/ctl/checkpoint/inventory.h"

#include "client/ctl/base/scope.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A library may load a model from one of these. */
static const char FRAMEWORK_FORMATS[] =
    ".bin .pt .pth .ckpt .h5 .msgpack .ot .keras .npz .nemo .pdparams .sft .pkl .pickle .joblib "
    ".hdf5 .pth.tar .distcp";
static const char TENSORFLOW_SHARDS[] = "*.data-*-of-*";
static const char MODEL_NAMES[] =
    "*pytorch_model* adapter_model* tf_model* flax_model* rust_model* model[._-]* consolidated*";

/* These are made from a model's weights, and never stand in for them. */
static const char EXPORT_FORMATS[] =
    ".onnx .onnx_data .onnx.data .gguf .tflite .mlmodel .ort .pte .engine .pb";
static const char EXPORT_PATHS[] =
    "*/onnx/* */coreml/* */openvino* *.gguf */original/* */metal/* *model*.onnx* *.tflite "
    "*model*.ort *.pte *.engine */ggml* *.mlpackage/* *.mlmodelc/* */saved_model.pb */variables/*";

static const char UNFINISHED[] =
    "*.safetensors*.part *.safetensors*.incomplete *.safetensors*.crdownload *.safetensors.aria2";

/* Git's and the download cache's own folders describe the old weights. */
static const char PASSED_OVER[] = ". .. .git .cache .gpujobctl-*";

/* A file of this size that is not JSON may hold weights, whatever its name. */
enum { LARGE_FILE = 16 << 20 };

static const char STALE[] = "it holds the same weights in a format that is not read";

struct walk {
    struct words except;
    bool *pattern_is_used;
    struct folder **end;
};

static bool has_other_format(const char *name) {
    return has_extension(name, FRAMEWORK_FORMATS) || has_extension(name, EXPORT_FORMATS) ||
           matches(TENSORFLOW_SHARDS, name);
}

bool is_file_pattern(const char *pattern) {
    return has_extension(pattern, ".safetensors") || has_other_format(pattern);
}

static int compare_names(const void *name, const void *entry) {
    return strverscmp(name, ((const struct folder_entry *)entry)->name);
}

struct folder_entry *folder_find(const struct folder *folder, const char *name) {
    return bsearch(name, folder->entries, folder->count, sizeof *folder->entries, compare_names);
}

static void leave_out(struct folder_entry *entry, const char *reason) {
    entry->kind = ENTRY_LEFT_OUT;
    entry->reason = reason;
}

static bool is_excepted(struct walk *walk, const char *name) {
    bool excepted = false;
    for (size_t i = 0; i < walk->except.count; i++)
        if (is_file_pattern(walk->except.items[i]) && matches(walk->except.items[i], name))
            excepted = walk->pattern_is_used[i] = true;
    return excepted;
}

static bool is_foreign_index(const char *name) {
    return matches("*.index*.json", name) && matches_one_of(MODEL_NAMES, name);
}

static bool is_export(const struct folder *folder, const char *name) {
    return matches_one_of(EXPORT_PATHS, scope_print("/%s%s", folder->prefix, name));
}

static bool add_file(struct walk *walk, struct folder *folder, struct folder_entry entry) {
    struct stat status;
    bool is_shard = has_extension(entry.name, ".safetensors");
    bool is_regular = stat(entry.path, &status) == 0 && S_ISREG(status.st_mode);
    if (matches_one_of(UNFINISHED, entry.name))
        return refuse("%s: is an unfinished download; finish it, or remove the file", entry.path);
    /* A link that is not followed may lead to a model. */
    entry.is_weights = is_shard || has_other_format(entry.name) || !is_regular;
    if (entry.is_weights && is_excepted(walk, scope_print("%s%s", folder->prefix, entry.name)))
        leave_out(&entry, "--except names it");
    else if (entry.is_weights && *entry.name == '.') /* such as macOS's ._ companions */
        leave_out(&entry, "it is hidden");
    else if (!is_regular && is_shard)
        return refuse("%s: is neither a file nor a link to one; fetch it again", entry.path);
    else if (!is_regular)
        leave_out(&entry, is_folder(entry.path) ? "it is a link to a folder, which is not followed"
                                                : "it is neither a file nor a link to one");
    else if (entry.is_weights)
        entry.kind = is_shard ? ENTRY_SHARD : ENTRY_UNREAD;
    else if (matches("[!.]*.safetensors*.index*.json", entry.name))
        entry.kind = ENTRY_INDEX;
    else if (is_foreign_index(entry.name))
        leave_out(&entry, "it lists weights in a format that is not read");
    else if (status.st_size >= LARGE_FILE && !has_extension(entry.name, ".json"))
        entry = (struct folder_entry){entry.name, entry.path, ENTRY_UNREAD, .is_weights = true};
    folder->entries[folder->count++] = entry;
    return true;
}

static bool has_twin(const struct folder *folder, const char *name) {
    int stem = (int)(strrchr(name, '.') - name);
    return folder_find(folder, scope_print("%.*s.safetensors", stem, name));
}

static bool is_adapter(const struct folder_entry *entry) {
    return matches("adapter_model*", entry->name);
}

/* Weights in another format would be stale beside the converted ones. */
static bool sort_out_other_formats(struct folder *folder) {
    struct folder_entry *end = folder->entries + folder->count;
    bool has_shards[2] = {false, false}; /* of a model, and of an adapter */
    for (const struct folder_entry *entry = folder->entries; entry < end; entry++)
        has_shards[is_adapter(entry)] |= entry->kind == ENTRY_SHARD;
    for (struct folder_entry *entry = folder->entries; entry < end; entry++) {
        if (entry->kind != ENTRY_UNREAD || !has_other_format(entry->name))
            continue;
        bool is_model = matches_one_of(MODEL_NAMES, entry->name) || has_twin(folder, entry->name);
        if (is_export(folder, entry->name) || (is_model && has_shards[is_adapter(entry)]))
            leave_out(entry, STALE);
        else if (is_model)
            return refuse("%s: is a pickle or another format that is not read, and has no "
                          "safetensors copy beside it; save it as safetensors%s",
                          entry->path,
                          *folder->prefix || has_shards[0] || has_shards[1]
                              ? ", or leave it out with --except"
                              : " first");
    }
    /* transformers would look for the adapter, and load the model that this file names. */
    struct folder_entry *adapter_config = folder_find(folder, "adapter_config.json");
    if (adapter_config && has_shards[0] && !has_shards[1])
        leave_out(adapter_config, "its adapter is not copied");
    return true;
}

/* Whether diffusers or sentence-transformers would load a model from this subfolder. */
static bool is_component(const struct folder *folder) {
    if (!folder->parent)
        return false;
    const char *name = basename(folder->path);
    const char *index = scope_print("%s/model_index.json", folder->parent->path);
    return matches("[0-9]*_Dense", name) ||
           json_object_get(scope_json(json_load_file(index, 0, NULL)), name);
}

/* A download that is cut short leaves the small files. */
static bool check_has_weights(struct walk *walk, const struct folder *folder) {
    bool lists_weights = false, has_unread = false;
    for (const struct folder_entry *entry = folder->entries;
         entry < folder->entries + folder->count; entry++) {
        if (entry->kind == ENTRY_INDEX || (entry->is_weights && entry->kind != ENTRY_UNREAD))
            return true;
        has_unread |= entry->kind == ENTRY_UNREAD;
        lists_weights |= is_foreign_index(entry->name) && !is_export(folder, entry->name);
    }
    bool needs_weights = lists_weights || (!has_unread && folder_find(folder, "config.json") &&
                                           is_component(folder));
    return !needs_weights ||
           is_excepted(walk, scope_print("%smodel.safetensors", folder->prefix)) ||
           refuse("%s: its weights are missing; fetch the whole model again, or go without them "
                  "with --except '%s%s.safetensors'",
                  folder->path, folder->prefix, folder->parent ? "*" : "model");
}

/* In the order of folder_find. Returns how many there are, or -1. */
static int list_folder(const char *path, int (*wanted)(const struct dirent *),
                       struct dirent ***listing) {
    int count = scandir(path, listing, wanted, versionsort);
    for (int i = 0; i < count; i++)
        scope_memory((*listing)[i]);
    if (count >= 0)
        scope_memory(*listing);
    return count;
}

static int is_weights_entry(const struct dirent *entry) { return is_file_pattern(entry->d_name); }

/* A link to a folder may lead anywhere, so it is followed only to a model. */
static bool may_enter(const char *path, const struct folder *ancestor) {
    struct stat status;
    for (; ancestor; ancestor = ancestor->parent)
        if (same_file(path, ancestor->path))
            return false;
    struct dirent **weights;
    return (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) ||
           list_folder(path, is_weights_entry, &weights) > 0;
}

static bool add_folder(struct walk *walk, struct folder here) {
    struct dirent **listing;
    int count = list_folder(here.path, NULL, &listing);
    if (count < 0)
        return refuse("%s: %m", here.path);
    here.entries = scope_allocate((size_t)count, sizeof *here.entries);
    struct folder *folder = *walk->end = scope_allocate(1, sizeof *folder);
    *folder = here;
    walk->end = &folder->next;
    for (int i = 0; i < count; i++) {
        const char *name = listing[i]->d_name, *path = scope_print("%s/%s", here.path, name);
        if (matches_one_of(PASSED_OVER, name))
            continue;
        if (is_folder(path) && may_enter(path, folder)
                ? !add_folder(walk, (struct folder){path, scope_print("%s%s/", here.prefix, name),
                                                    .parent = folder})
                : !add_file(walk, folder, (struct folder_entry){name, .path = path}))
            return false;
    }
    return sort_out_other_formats(folder) && check_has_weights(walk, folder);
}

struct folder *inventory_take(const char *path, struct words except, bool except_is_shared) {
    struct folder *top = NULL;
    struct walk walk = {except, scope_allocate(except.count, sizeof(bool)), &top};
    if (!add_folder(&walk, (struct folder){path, .prefix = ""}))
        return NULL;
    for (size_t i = 0; !except_is_shared && i < except.count; i++)
        if (is_file_pattern(except.items[i]) && !walk.pattern_is_used[i])
            return refuse_with_null("%s: --except '%s' matches no weight file; a pattern covers "
                                    "the whole path below the folder",
                                    path, except.items[i]);
    return top;
}
