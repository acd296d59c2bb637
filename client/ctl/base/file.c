#include "client/ctl/base/file.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/stop.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MEMORY_SCRATCH_LIMIT = 8 << 20, COPY_BLOCK = 256 << 10 };

bool file_scratch(struct file *file, uint64_t size) {
    *file = (struct file){.name = "scratch memory"};
    if (size <= MEMORY_SCRATCH_LIMIT) {
        file->descriptor = scope_descriptor(memfd_create("gpujobctl", MFD_CLOEXEC));
    } else {
        const char *folder = getenv("TMPDIR");
        folder = folder && *folder ? folder : "/var/tmp";
        char *path = scope_print("%s/gpujobctl-XXXXXX", folder);
        file->name = scope_print("a scratch file in %s (set TMPDIR to move it)", folder);
        file->descriptor = scope_descriptor(mkostemp(path, O_CLOEXEC));
        if (file->descriptor >= 0)
            unlink(path);
    }
    return file->descriptor >= 0 || refuse("cannot create %s: %m", file->name);
}

bool file_watch(struct file *file) {
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return refuse("%s: %m", file->name);
    /* Files in /proc claim to be empty. */
    file->size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    file->modified = status.st_mtim;
    file->is_watched = file->size > 0;
    return true;
}

bool file_check_unchanged(const struct file *file) {
    struct file now = *file;
    if (!file->is_watched || !file_watch(&now))
        return !file->is_watched;
    return (now.size == file->size && now.modified.tv_sec == file->modified.tv_sec &&
            now.modified.tv_nsec == file->modified.tv_nsec) ||
           refuse("%s: the file %s while it was being read; wait for its writer, or read a copy",
                  file->name, now.size < file->size ? "was cut short" : "changed");
}

static bool spool(struct file *file, FILE *stream) {
    if (!stream)
        return refuse("%s: %m", file->name);
    char *block = scope_allocate(COPY_BLOCK, 1);
    size_t size = fread(block, 1, COPY_BLOCK, stream);
    struct file original = *file;
    if (!file_scratch(file, feof(stream) ? size : UINT64_MAX))
        return false;
    for (; size > 0; size = fread(block, 1, COPY_BLOCK, stream)) {
        if (!file_write(file, file->size, block, size))
            return false;
        file->size += size;
    }
    file->name = original.name;
    return ferror(stream) ? refuse("%s: %m", file->name) : file_check_unchanged(&original);
}

bool file_claim_standard_input(void) {
    static bool claimed;
    if (claimed)
        return misuse("standard input is already in use, and can be read only once");
    claimed = true;
    return true;
}

bool file_open(struct file *file, const char *path) {
    if (strcmp(path, "-") == 0) {
        *file = (struct file){.name = "standard input", .descriptor = STDIN_FILENO};
        return file_claim_standard_input() && file_watch(file) && spool(file, stdin);
    }
    *file = (struct file){.name = path,
                          .descriptor = scope_descriptor(open(path, O_RDONLY | O_CLOEXEC))};
    return file_watch(file) &&
           (file->is_watched || spool(file, scope_stream(fdopen(dup(file->descriptor), "r"))));
}

/* Descriptors are given out lowest first, so its number says how many are in use. */
bool file_may_stay_open(const struct file *file) { return file->descriptor < getdtablesize() / 2; }

bool file_borrow(const struct file *file, bool to_write, struct file *borrowed) {
    *borrowed = *file;
    borrowed->path = NULL;
    if (file->path)
        borrowed->descriptor = open(file->path, (to_write ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    return borrowed->descriptor >= 0 || refuse("%s: %m", file->name);
}

bool file_give_back(const struct file *file, const struct file *borrowed, bool succeeded) {
    return (!file->path || close(borrowed->descriptor) == 0 ||
            refuse("cannot write %s: %m", file->name)) &&
           succeeded;
}

bool file_reserve(const struct file *file, uint64_t size) {
    struct file opened;
    if (file->path)
        return file_borrow(file, true, &opened) &&
               file_give_back(file, &opened, file_reserve(&opened, size));
    struct statvfs disk;
    if (fstatvfs(file->descriptor, &disk) == 0 && disk.f_blocks > 0 &&
        size / disk.f_frsize > disk.f_bfree)
        return refuse("cannot write %s: No space left on device for its %" PRIu64 " bytes",
                      file->name, size);
    return ftruncate(file->descriptor, (off_t)size) == 0 ||
           refuse("cannot write %s: %m", file->name);
}

static bool move_bytes(const struct file *file, uint64_t offset, char *data, size_t size,
                       bool writes) {
    for (ssize_t moved; size > 0; offset += (uint64_t)moved, data += moved, size -= (size_t)moved) {
        if (!may_continue())
            return false;
        moved = writes ? pwrite(file->descriptor, data, size, (off_t)offset)
                       : pread(file->descriptor, data, size, (off_t)offset);
        if (moved < 0)
            return refuse("cannot %s %s: %m", writes ? "write" : "read", file->name);
        if (moved == 0)
            return refuse("%s: the file was cut short while it was being read", file->name);
    }
    return writes || file_check_unchanged(file);
}

bool file_move(const struct file *file, uint64_t offset, void *data, size_t size, bool writes) {
    struct file opened;
    return file_borrow(file, writes, &opened) &&
           file_give_back(file, &opened, move_bytes(&opened, offset, data, size, writes));
}

bool file_finish(const struct file *file) {
    return close(dup(file->descriptor)) == 0 || refuse("cannot write %s: %m", file->name);
}

bool file_send(const struct file *file, FILE *stream, const char *stream_name) {
    static char block[COPY_BLOCK];
    for (off_t offset = 0; may_continue();) {
        ssize_t got = pread(file->descriptor, block, sizeof block, offset);
        if (got < 0)
            return refuse("cannot read %s: %m", file->name);
        if (got == 0 || fwrite(block, (size_t)got, 1, stream) != 1)
            return stream_flush(stream, stream_name) && file_check_unchanged(file);
        offset += got;
    }
    return false;
}

FILE *file_stream(const struct file *file, const char *mode) {
    FILE *stream = scope_stream(fdopen(dup(file->descriptor), mode));
    if (!stream)
        return refuse_with_null("%s: %m", file->name);
    rewind(stream);
    return stream;
}

bool stream_flush(FILE *stream, const char *name) {
    return (fflush(stream) == 0 && !ferror(stream)) || refuse("cannot write %s: %m", name);
}

bool file_starts_with(const struct file *file, const char *magic) {
    char start[16];
    ssize_t got = pread(file->descriptor, start, sizeof start, 0);
    return got >= (ssize_t)strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

bool has_extension(const char *path, const char *extensions) {
    size_t length = strlen(path);
    for (char *rest = strdupa(extensions), *end; (end = strsep(&rest, " "));)
        if (length >= strlen(end) && strcasecmp(path + length - strlen(end), end) == 0)
            return true;
    return false;
}

bool same_file(const char *path, const char *other_path) {
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *folder_of(const char *path) { return dirname(scope_print("%s", path)); }
