#include "daemon/named/saved_copy.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <zlib.h>

#include "daemon/base/device.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"

#define SAVED_MAGIC "gpujobS"
#define WHOLE ".buffer"
#define PARTIAL ".partial"
#define LOGS_FILE "applied-1.logs" /* a CRC-32, and what applied_logs_pack gives */

enum { SAVED_VERSION = 1, TRANSFER_BYTES = 8 << 20 };

/* The format, in the machine's byte order. The contents follow, and then any remainders. */
struct saved_header {
    char magic[8];
    uint64_t version;
    uint32_t stale;           /* changed in place, so no checksum covers it */
    uint32_t header_checksum; /* CRC-32 of the fields after it */
    uint32_t body_checksum;
    uint32_t owner, group, mode, type, interrupted, exact, has_remainders;
    uint64_t record_bits, saved_at, identity, last_stamp, rank, sizes[MAX_RANK];
    char owner_name[OWNER_NAME_SIZE], name[BUFFER_NAME_SIZE];
};

static_assert(sizeof(struct saved_header) == 600, "a change to it needs a new SAVED_VERSION");

static int folder = -1;
static const char *folder_path;

static bool fail_on_file(struct failure *failure, const char *action, const char *file) {
    return fail(failure, STATUS_SYSTEM_ERROR, "cannot %s %s/%s: %m", action, folder_path, file);
}

bool saved_folder_open(const char *path, struct failure *failure) {
    struct stat status;
    folder_path = path;
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) != 0 || faccessat(folder, ".", W_OK, 0) != 0)
        return fail(failure, STATUS_SYSTEM_ERROR, "cannot use --state-dir %s: %m", path);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(failure, STATUS_DENIED,
                    "other users can change --state-dir %s; give it to the daemon's user, with "
                    "mode 0700",
                    path);
    return flock(folder, LOCK_EX | LOCK_NB) == 0 ||
           fail(failure, STATUS_EXISTS, "cannot lock --state-dir %s: %s", path,
                errno == EWOULDBLOCK ? "another gpujobd uses it; give each its own"
                                     : strerror(errno));
}

bool saved_folder_is_open(void) { return folder >= 0; }

struct file_name {
    char text[SAVED_NAME_SIZE];
};

static struct file_name file_of(const struct buffer_record *record, const char *ending) {
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%u-%s-%016" PRIx64 "%s", record->owner, record->name,
             record->identity, ending);
    return name;
}

static uint32_t header_checksum(const struct saved_header *header) {
    size_t first = offsetof(struct saved_header, body_checksum);
    return (uint32_t)crc32_z(0, (const Bytef *)header + first, sizeof *header - first);
}

/* ---- Listing ---- */

static bool read_header(const char *file, struct saved_header *header, struct failure *failure) {
    CLOSED_ON_RETURN int from = openat(folder, file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = from < 0 ? -1 : read(from, header, sizeof *header);
    if (got < 0)
        return fail(failure, STATUS_SYSTEM_ERROR, "%m");
    bool ours = got >= (ssize_t)offsetof(struct saved_header, stale) &&
                memcmp(header->magic, SAVED_MAGIC, sizeof header->magic) == 0;
    if (ours && header->version != SAVED_VERSION)
        return fail(failure, STATUS_INVALID,
                    "it has format %" PRIu64 ", and this gpujobd reads format %d", header->version,
                    SAVED_VERSION);
    return (ours && got == sizeof *header && header->header_checksum == header_checksum(header)) ||
           fail(failure, STATUS_INVALID, "its header is damaged");
}

static bool read_description(const char *file, struct saved_copy *copy, struct failure *failure) {
    struct saved_header header = {0};
    if (!read_header(file, &header, failure))
        return false;
    *copy = (struct saved_copy){
        .saved_at = header.saved_at,
        .record = {.interrupted = header.interrupted || header.stale,
                   .last_stamp = header.last_stamp,
                   .identity = header.identity,
                   .owner = header.owner,
                   .group = header.group,
                   .mode = header.mode,
                   .type = header.type,
                   .rank = header.rank},
        .exact = header.exact,
        .has_remainders = header.has_remainders,
        .record_bits = (unsigned)header.record_bits,
        .checksum = header.body_checksum,
    };
    memcpy(copy->record.sizes, header.sizes, sizeof header.sizes);
    memcpy(copy->record.owner_name, header.owner_name, sizeof header.owner_name - 1);
    memcpy(copy->record.name, header.name, sizeof header.name - 1);
    struct file_name own = file_of(&copy->record, WHOLE);
    memcpy(copy->file, own.text, sizeof own.text);
    return strcmp(file, own.text) == 0 ||
           fail(failure, STATUS_INVALID, "it must be called %s", own.text);
}

static bool ends_with(const char *text, const char *ending) {
    const char *dot = strrchr(text, '.');
    return dot && strcmp(dot, ending) == 0;
}

static int newest_first(const void *left, const void *right) {
    const struct saved_copy *a = left, *b = right;
    return (a->saved_at < b->saved_at) - (a->saved_at > b->saved_at);
}

struct saved_copy *saved_copies_list(size_t *count) {
    struct dirent **entries = NULL;
    int files = scandirat(folder, ".", &entries, NULL, NULL);
    if (files < 0)
        log_message(LOG_ERR, "cannot list %s: %m", folder_path);
    struct saved_copy *copies = must_have(calloc((size_t)MAX(files, 1), sizeof *copies));
    *count = 0;
    for (int i = 0; i < files; i++) {
        const char *file = entries[i]->d_name;
        struct failure failure;
        if (ends_with(file, PARTIAL))
            unlinkat(folder, file, 0);
        else if (ends_with(file, WHOLE) && read_description(file, &copies[*count], &failure))
            ++*count;
        else if (ends_with(file, WHOLE))
            log_message(LOG_ERR, "%s/%s is kept but not loaded: %s", folder_path, file,
                        failure.message);
        free(entries[i]);
    }
    free(entries);
    qsort(copies, *count, sizeof *copies, newest_first);
    return copies;
}

/* ---- Contents ---- */

bool transfer_open(struct transfer *transfer, struct failure *failure) {
    *transfer = (struct transfer){.pinned = pinned_map(-1, TRANSFER_BYTES, failure)};
    return transfer->pinned && stream_open(false, &transfer->stream, failure);
}

void transfer_close(struct transfer *transfer) {
    if (transfer->stream)
        device->stream_close(transfer->stream);
    if (transfer->pinned)
        pinned_unmap(transfer->pinned, TRANSFER_BYTES);
}

/* A file that is being read or written from start to end. */
struct file_pass {
    FILE *file;
    const char *name;
    struct transfer *transfer;
    uint32_t checksum;
    bool saving;
};

static bool pass_piece(struct file_pass *file_pass, struct span on_device,
                       struct failure *failure) {
    struct stream *stream = file_pass->transfer->stream;
    struct span on_host = {{file_pass->transfer->pinned}, on_device.count, TYPE_U8, MEMORY_HOST};
    /* systemd's timeouts then end only a save or a load that has stalled. */
    sd_notify(false, "EXTEND_TIMEOUT_USEC=120000000");
    if (file_pass->saving) {
        if (!device_copy(stream, on_host, on_device, NULL, failure))
            return false;
        if (!fwrite(on_host.address, on_host.count, 1, file_pass->file))
            return fail_on_file(failure, "write", file_pass->name);
        /* Waits for the pieces before this one, so that the last fsync has little left to do. */
        sync_file_range(fileno(file_pass->file), 0, 0,
                        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    } else {
        if (!fread(on_host.address, on_host.count, 1, file_pass->file))
            return fail(failure, STATUS_INVALID, "%s",
                        feof(file_pass->file) ? "it is cut short" : strerror(errno));
        if (!device_copy(stream, on_device, on_host, NULL, failure))
            return false;
    }
    file_pass->checksum = (uint32_t)crc32_z(file_pass->checksum, on_host.address, on_host.count);
    return true;
}

static bool pass_body(struct file_pass *file_pass, const struct named_buffer *buffer,
                      struct failure *failure) {
    const struct mapping parts[] = {buffer->contents, buffer->remainders};
    if (fseek(file_pass->file, sizeof(struct saved_header), SEEK_SET) != 0)
        return fail_on_file(failure, "seek in", file_pass->name);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        for (uint64_t at = 0; at < parts[i].bytes; at += TRANSFER_BYTES)
            if (!pass_piece(file_pass,
                            device_bytes((char *)parts[i].memory.address + at,
                                         MIN(parts[i].bytes - at, TRANSFER_BYTES)),
                            failure))
                return false;
    return true;
}

static FILE *open_file(const char *name, bool saving, struct failure *failure) {
    int file =
        openat(folder, name, (saving ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY) | O_CLOEXEC, 0600);
    if (file < 0)
        fail_on_file(failure, "open", name);
    return file < 0 ? NULL : must_have(fdopen(file, saving ? "w" : "r"));
}

bool saved_copy_read(const struct saved_copy *copy, const struct named_buffer *buffer,
                     struct transfer *transfer, struct failure *failure) {
    struct file_pass file_pass = {open_file(copy->file, false, failure), copy->file,
                                  .transfer = transfer};
    if (!file_pass.file)
        return false;
    bool read = pass_body(&file_pass, buffer, failure);
    fclose(file_pass.file);
    return read && (file_pass.checksum == copy->checksum ||
                    fail(failure, STATUS_INVALID, "its contents are damaged"));
}

static struct saved_header header_of(const struct named_buffer *buffer, uint32_t body_checksum) {
    const struct buffer_record *record = buffer->record;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct saved_header header = {
        .magic = SAVED_MAGIC,
        .version = SAVED_VERSION,
        .body_checksum = body_checksum,
        .owner = record->owner,
        .group = record->group,
        .mode = record->mode,
        .type = record->type,
        .interrupted = record->interrupted,
        .exact = totals_of(record)->exact,
        .has_remainders = buffer->remainders.serial != 0,
        .record_bits = totals_record_bits(totals_of(record)),
        .saved_at = (uint64_t)now.tv_sec * SECONDS + (uint64_t)now.tv_nsec,
        .identity = record->identity,
        .last_stamp = record->last_stamp,
        .rank = record->rank,
    };
    memcpy(header.sizes, record->sizes, sizeof header.sizes);
    memcpy(header.owner_name, record->owner_name, sizeof header.owner_name);
    memcpy(header.name, record->name, sizeof header.name);
    header.header_checksum = header_checksum(&header);
    return header;
}

static bool write_whole(struct file_pass *file_pass, const struct named_buffer *buffer,
                        struct failure *failure) {
    if (!pass_body(file_pass, buffer, failure))
        return false;
    struct saved_header header = header_of(buffer, file_pass->checksum);
    FILE *file = file_pass->file;
    return (fseek(file, 0, SEEK_SET) == 0 && fwrite(&header, sizeof header, 1, file) &&
            fflush(file) == 0 && fsync(fileno(file)) == 0) ||
           fail_on_file(failure, "write", file_pass->name);
}

bool saved_copy_write(const struct named_buffer *buffer, struct transfer *transfer,
                      struct failure *failure) {
    struct file_name partial = file_of(buffer->record, PARTIAL),
                     whole = file_of(buffer->record, WHOLE);
    struct file_pass file_pass = {open_file(partial.text, true, failure), partial.text, transfer,
                                  .saving = true};
    if (!file_pass.file)
        return false;
    bool written = write_whole(&file_pass, buffer, failure);
    fclose(file_pass.file);
    if (written && (renameat(folder, partial.text, folder, whole.text) != 0 || fsync(folder) != 0))
        written = fail_on_file(failure, "replace", whole.text);
    if (!written)
        unlinkat(folder, partial.text, 0);
    return written;
}

/* ---- Applied logs ---- */

void saved_logs_write(const char *bytes, size_t size) {
    uint32_t checksum = (uint32_t)crc32_z(0, (const Bytef *)bytes, size);
    FILE *file = open_file(LOGS_FILE, true, &(struct failure){0});
    bool written =
        file && fwrite(&checksum, sizeof checksum, 1, file) && fwrite(bytes, size, 1, file);
    if ((file && fclose(file) != 0) || !written)
        log_message(LOG_WARNING, "cannot write %s/%s: %m", folder_path, LOGS_FILE);
}

char *saved_logs_take(size_t *size) {
    FILE *file;
    struct stat status;
    uint32_t checksum;
    if (fstatat(folder, LOGS_FILE, &status, 0) != 0 ||
        !(file = open_file(LOGS_FILE, false, &(struct failure){0})))
        return NULL;
    char *bytes = must_have(malloc((size_t)status.st_size + 1));
    bool read = fread(&checksum, sizeof checksum, 1, file);
    *size = fread(bytes, 1, (size_t)status.st_size, file);
    fclose(file);
    unlinkat(folder, LOGS_FILE, 0);
    if (read && checksum == crc32_z(0, (const Bytef *)bytes, *size))
        return bytes;
    log_message(LOG_WARNING, "%s/%s is damaged", folder_path, LOGS_FILE);
    free(bytes);
    return NULL;
}

/* ---- While the daemon serves ---- */

bool saved_copy_mark_stale(const struct buffer_record *record, struct failure *failure) {
    if (folder < 0)
        return true;
    const uint32_t stale = UINT32_MAX;
    struct file_name name = file_of(record, WHOLE);
    CLOSED_ON_RETURN int file = openat(folder, name.text, O_WRONLY | O_CLOEXEC);
    bool marked = file < 0 ? errno == ENOENT
                           : pwrite(file, &stale, sizeof stale,
                                    offsetof(struct saved_header, stale)) == sizeof stale &&
                                 fdatasync(file) == 0;
    return marked || fail_on_file(failure, "mark as out of date", name.text);
}

bool saved_copy_delete(const struct buffer_record *record, struct failure *failure) {
    if (folder < 0)
        return true;
    struct file_name name = file_of(record, WHOLE);
    bool deleted = unlinkat(folder, name.text, 0) == 0 ? fsync(folder) == 0 : errno == ENOENT;
    return deleted || fail_on_file(failure, "delete", name.text);
}
