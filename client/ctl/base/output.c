#include "client/ctl/base/output.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/stop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WALK_DESCRIPTORS = 16 };

struct open_file {
    struct file file;
    struct open_file *next;
};

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_tree(void *path) {
    nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

/* After a commit nothing has this name, so removing it is harmless. */
static const char *choose_temporary(struct output *output) {
    uint64_t random = 0;
    getentropy(&random, sizeof random);
    char *path = scope_print("%s/.gpujobctl-%016" PRIx64, folder_of(output->path), random);
    stop_defer_signals();
    scope_defer(remove_tree, path);
    return output->temporary = path;
}

static struct output *new_output(const char *path) {
    struct output *output = scope_allocate(1, sizeof *output);
    const char *resolved = scope_memory(realpath(path, NULL));
    output->file.name = path;
    output->path = resolved ? resolved : path;
    return output;
}

static bool create_stream(struct output *output, const char *path, uint64_t size) {
    output->stream = same_file(path, "/dev/stdout") ? stdout : scope_stream(fopen(path, "we"));
    return output->stream ? file_scratch(&output->file, size) : refuse("cannot write %s: %m", path);
}

static bool create_hidden(struct output *output, const struct stat *old) {
    const char *name = output->file.name;
    if (old && access(output->path, W_OK) != 0)
        return refuse("cannot write %s: %m", name);
    mode_t mode = old ? old->st_mode & 0777 : 0666;
    /* A file with no name leaves nothing behind even after SIGKILL, but NFS has none. */
    int descriptor = open(folder_of(output->path), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (descriptor < 0)
        descriptor = open(choose_temporary(output), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    output->file.descriptor = scope_descriptor(descriptor);
    output->replaces = old;
    if (descriptor < 0)
        return refuse("cannot create %s: %m", name);
    if (old && fchown(descriptor, geteuid() == 0 ? old->st_uid : (uid_t)-1, old->st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG; /* the old group's rights must not pass to another */
    if (old)
        fchmod(descriptor, mode);
    return true;
}

struct output *output_create_file(const char *path, uint64_t size) {
    struct output *output = new_output(path);
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || same_file(path, "/dev/stdout")))
        return create_stream(output, path, size) ? output : NULL;
    return create_hidden(output, exists ? &old : NULL) ? output : NULL;
}

static bool is_free_for_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || refuse("cannot create the folder %s: %m", path);
    int entries = 0;
    while (entries <= 2 && readdir(folder))
        entries++;
    closedir(folder);
    return entries <= 2 || refuse("%s is not empty; name a new folder, or remove it first", path);
}

struct output *output_create_folder(const char *path) {
    if (!is_free_for_folder(path))
        return NULL;
    struct output *output = new_output(path);
    struct stat old;
    output->is_folder = true;
    bool made = mkdir(choose_temporary(output), stat(path, &old) == 0 ? old.st_mode : 0777) == 0;
    return made ? output : refuse_with_null("cannot create the folder %s: %m", path);
}

bool output_add_file(const struct output *folder, const char *name, struct file *file) {
    const char *path = scope_print("%s/%s", folder->temporary, name);
    *file = (struct file){.name = scope_print("%s/%s", folder->file.name, name)};
    file->descriptor = scope_descriptor(open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
    return file->descriptor >= 0 || refuse("cannot create %s: %m", file->name);
}

bool output_add_shard(struct output *folder, const char *name, struct file *file) {
    struct scope *scope = scope_open();
    if (!output_add_file(folder, name, file))
        return false;
    if (file_may_stay_open(file)) {
        struct open_file *kept = scope_allocate(1, sizeof *kept);
        *kept = (struct open_file){*file, folder->open_files};
        folder->open_files = kept;
    } else {
        scope_close(scope);
        *file = (struct file){.name = scope_print("%s/%s", folder->file.name, name),
                              .path = scope_print("%s/%s", folder->temporary, name)};
    }
    return true;
}

bool output_add_folder(const struct output *folder, const char *name) {
    return mkdir(scope_print("%s/%s", folder->temporary, name), 0777) == 0 ||
           refuse("cannot create %s/%s: %m", folder->file.name, name);
}

static bool give_temporary_name(struct output *output) {
    const char *self = scope_print("/proc/self/fd/%d", output->file.descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, choose_temporary(output), AT_SYMLINK_FOLLOW) == 0;
}

bool output_commit(struct output *output) {
    if (!may_continue())
        return false;
    if (output->stream)
        return file_send(&output->file, output->stream, output->path);
    if (!output->is_folder && !file_finish(&output->file))
        return false;
    for (const struct open_file *kept = output->open_files; kept; kept = kept->next)
        if (!file_finish(&kept->file))
            return false;
    /* The old file may be the only other copy of the data, so it stays until this one is safe. */
    if ((output->replaces && fsync(output->file.descriptor) != 0) ||
        (!output->temporary && !give_temporary_name(output)) ||
        rename(output->temporary, output->path) != 0)
        return refuse("cannot write %s: %m", output->file.name);
    return true;
}
