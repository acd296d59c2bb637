#include "client/ctl/checkpoint/checkpoint.h"

#include "client/ctl/base/scope.h"

static struct checkpoint *new_checkpoint(const char *path, size_t most_models) {
    struct checkpoint *checkpoint = scope_allocate(1, sizeof *checkpoint);
    checkpoint->path = path;
    checkpoint->models = scope_allocate(most_models, sizeof *checkpoint->models);
    return checkpoint;
}

/* Takes in the model that was opened in the next place. */
static struct checkpoint *add_model(struct checkpoint *checkpoint) {
    checkpoint->tensor_count += checkpoint->models[checkpoint->model_count++].tensor_count;
    return checkpoint;
}

static struct checkpoint *open_folders(struct folder *folders) {
    size_t count = 0;
    for (const struct folder *folder = folders; folder; folder = folder->next)
        count++;
    struct checkpoint *checkpoint = new_checkpoint(folders->path, count);
    checkpoint->folders = folders;
    for (struct folder *folder = folders; folder; folder = folder->next) {
        struct model *model = &checkpoint->models[checkpoint->model_count];
        if (!model_open_folder(model, folder))
            return NULL;
        if (model->shard_count > 0)
            add_model(checkpoint);
    }
    return checkpoint->model_count
               ? checkpoint
               : refuse_with_null("%s: holds no safetensors weights", folders->path);
}

struct checkpoint *checkpoint_open(const char *path, struct words except, bool except_is_shared) {
    if (!is_folder(path)) {
        struct checkpoint *checkpoint = new_checkpoint(path, 1);
        return model_open_file(checkpoint->models, path) ? add_model(checkpoint) : NULL;
    }
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    struct folder *folders =
        inventory_take(scope_print("%.*s", (int)length, path), except, except_is_shared);
    return folders ? open_folders(folders) : NULL;
}

struct checkpoint *checkpoint_of_array(const char *name, const struct array *array) {
    struct checkpoint *checkpoint = new_checkpoint(array->name, 1);
    model_of_array(checkpoint->models, name, array);
    return add_model(checkpoint);
}

const struct tensor *checkpoint_find(const struct checkpoint *checkpoint, const char *label,
                                     struct model **model) {
    for (*model = checkpoint->models; *model < checkpoint->models + checkpoint->model_count;
         ++*model) {
        const char *prefix = (*model)->folder ? (*model)->folder->prefix : "";
        const struct tensor *tensor = NULL;
        if (!label && (*model)->tensor_count > 0)
            tensor = (*model)->tensors[0];
        else if (label && strncmp(label, prefix, strlen(prefix)) == 0)
            tensor = model_find(*model, label + strlen(prefix));
        if (tensor)
            return tensor;
    }
    return NULL;
}

static bool check_pattern(const struct checkpoint *checkpoint, const char *option,
                          const char *pattern) {
    for (size_t i = 0; i < checkpoint->model_count; i++) {
        const struct model *model = &checkpoint->models[i];
        for (size_t k = 0; k < model->tensor_count; k++)
            if (matches(pattern, model_label(model, model->tensors[k]->name)))
                return true;
    }
    return refuse("%s: %s '%s' matches no tensor; a pattern covers the whole name, as in '*.bias'",
                  checkpoint->path, option, pattern);
}

bool checkpoint_check_patterns(const struct checkpoint *checkpoint, struct words only,
                               struct words except) {
    for (size_t i = 0; i < only.count; i++)
        if (!check_pattern(checkpoint, "--only", only.items[i]))
            return false;
    for (size_t i = 0; i < except.count; i++)
        if (!(checkpoint->folders && is_file_pattern(except.items[i])) &&
            !check_pattern(checkpoint, "--except", except.items[i]))
            return false;
    return true;
}
