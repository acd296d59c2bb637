/* Files that are read and written by position, from any thread. Descriptors belong to the scope. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

struct file {
    const char *name; /* for messages */
    int descriptor;
    uint64_t size;            /* when it was opened */
    struct timespec modified; /* likewise */
    bool is_watched;          /* an input that others can write to */
    const char *path;         /* instead of a descriptor, for a file that each use opens anew */
};

/* "-" is standard input. What cannot seek, such as a pipe, is first copied to a scratch file. */
bool file_open(struct file *file, const char *path);

/* Takes the size and time of the open descriptor, for file_check_unchanged. */
bool file_watch(struct file *file);

/* Refuses an input that has been written to since it was opened: what was read of it may be a part,
 * or a mix of two files. */
bool file_check_unchanged(const struct file *file);

/* Whether enough descriptors are left. If not, its user closes it and gives it a `path`. */
bool file_may_stay_open(const struct file *file);

/* For many uses in a row: a file with a descriptor, which must be given back. Giving it back
 * returns `succeeded`, or false if closing reveals a failed write. */
bool file_borrow(const struct file *file, bool to_write, struct file *borrowed);
bool file_give_back(const struct file *file, const struct file *borrowed, bool succeeded);

/* It can be read only once: false, with a problem, if it is already taken. */
bool file_claim_standard_input(void);

/* An empty, nameless file for about `size` bytes: in memory if that is little, else in $TMPDIR. */
bool file_scratch(struct file *file, uint64_t size);

/* Sets the size of a file that is about to be filled, and refuses one that the disk cannot hold. */
bool file_reserve(const struct file *file, uint64_t size);

/* Moves all the bytes, or fails. So does a read of a file that has changed. */
bool file_move(const struct file *file, uint64_t offset, void *data, size_t size, bool writes);
#define file_read(file, offset, data, size) file_move(file, offset, data, size, false)
#define file_write(file, offset, data, size) file_move(file, offset, (void *)(data), size, true)

/* Finds the write errors that a network file system reports only on closing. */
bool file_finish(const struct file *file);

/* Appends all of `file`, as it is now, to `stream`. */
bool file_send(const struct file *file, FILE *stream, const char *stream_name);

/* A stream on the file, from its start; NULL on failure. */
FILE *file_stream(const struct file *file, const char *mode);
bool stream_flush(FILE *stream, const char *name);

bool file_starts_with(const struct file *file, const char *magic);

/* Any of those that spaces split, in any letter case. */
bool has_extension(const char *path, const char *extensions);
bool same_file(const char *path, const char *other_path);
bool is_folder(const char *path);
const char *folder_of(const char *path);
