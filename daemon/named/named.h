/* Named buffers: device memory that outlives its creator, and the daemon too.
 *
 * Each user has names of their own, and reaches another's buffer as "owner/name" where its mode
 * allows. One that it may not read looks the same as one that does not exist. Any thread may call
 * these; those marked as blocking belong off the loop. */
#pragma once

#include <jansson.h>

#include "daemon/base/peer.h"
#include "daemon/named/mapping.h"

struct named_buffer {
    struct mapping contents;
    struct hazards *hazards; /* the loop's own, which all handles share */
    struct buffer_record *record;
    struct mapping journal;    /* made by the first job that needs it, freed with the last handle */
    struct mapping remainders; /* made by the first sum that needs them */
    uint64_t handles;
    bool copy_is_current; /* it was loaded from its saved copy, and none has opened it to write */
};

/* A reference to a buffer, and what its holder may do. Every holder may read. */
struct named_handle {
    struct named_buffer *buffer;
    bool writable; /* needed for a job that writes it, and for an export */
};

/* Takes up the buffers that an earlier process left. For server_open, before any other call. */
bool named_start(struct failure *failure);

/* For server_close, once every handle is closed. What systemd stores stays there. */
void named_stop(void);

/* These two are for a daemon that has no request in hand. The first takes over the buffer's memory
 * if it succeeds; the second is for a record that exists. */
bool named_add(const struct buffer_record *record, const struct totals_record *totals,
               const struct named_buffer *buffer, struct failure *failure);
const struct named_buffer *named_at(uint64_t index);

/* Blocking. These take the request's description and make it the response's. */
bool named_create(const struct peer *peer, struct named_description *description,
                  struct named_handle *handle, struct failure *failure);
bool named_open(const struct peer *peer, struct named_description *description,
                struct named_handle *handle, struct failure *failure);

/* Blocking. Handles to a removed buffer go on working, and the last to close frees it. */
bool named_accept(const struct peer *peer, const char *name, struct failure *failure);
bool named_remove(const struct peer *peer, const char *name, struct failure *failure);

/* Blocking. For when no job uses the handle any more. */
void named_close(struct named_handle *handle);

/* Fails with STATUS_DENIED unless the handle is writable. */
bool named_check_writable(const struct named_handle *handle, struct failure *failure);

/* A new array of the buffers that `peer` may read, each an object: name (as that peer opens it),
 * type, shape, bytes, owner, group, mode, interrupted, rounded and totals_bytes. */
json_t *named_report(const struct peer *peer);

/* Says which buffers are left, and what becomes of them. Needs only the table. */
void named_log_at_exit(int priority);
