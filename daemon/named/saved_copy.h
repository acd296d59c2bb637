/* The files of --state-dir: one for each named buffer, with its record, contents and remainders.
 *
 * A file's name holds its buffer's identity, so only that buffer's own next copy ever replaces it.
 * A copy is marked as stale before its buffer can change, and only a whole new copy is not stale.
 * All of these block. Without a folder there are no copies. */
#pragma once

#include "daemon/named/named.h"

enum { SAVED_NAME_SIZE = 256 };

/* Makes the folder if need be, and locks it for as long as the process lives. */
bool saved_folder_open(const char *path, struct failure *failure);
bool saved_folder_is_open(void);

/* What a file says of itself. */
struct saved_copy {
    char file[SAVED_NAME_SIZE];
    uint64_t saved_at;
    struct buffer_record record; /* `interrupted` also if the copy is stale */
    bool exact, has_remainders;
    unsigned record_bits;
    uint32_t checksum;
};

/* The copies whose header can be read, the newest first, for the caller to free. Logs the others,
 * and deletes what an unfinished save left. */
struct saved_copy *saved_copies_list(size_t *count);

/* The way between the device and a file. */
struct transfer {
    struct stream *stream;
    void *pinned;
};

bool transfer_open(struct transfer *transfer, struct failure *failure);
void transfer_close(struct transfer *transfer);

/* Into memory of the sizes that the copy gives. */
bool saved_copy_read(const struct saved_copy *copy, const struct named_buffer *buffer,
                     struct transfer *transfer, struct failure *failure);

/* Leaves any earlier copy as it is if it fails. */
bool saved_copy_write(const struct named_buffer *buffer, struct transfer *transfer,
                      struct failure *failure);

/* One more file holds the applied logs, for clients that outlive a stop. Taking it deletes it, and
 * gives bytes for the caller to free, or NULL if there is none or it is damaged. Without it their
 * jobs in doubt only stay in doubt, so no failure here is more than logged. */
void saved_logs_write(const char *bytes, size_t size);
char *saved_logs_take(size_t *size);

/* These last through a power cut once they return, and succeed where there is no copy. */
bool saved_copy_mark_stale(const struct buffer_record *record, struct failure *failure);
bool saved_copy_delete(const struct buffer_record *record, struct failure *failure);
