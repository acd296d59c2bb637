/* What a named buffer is called, what it holds and who may use it. Nothing here locks. */
#pragma once

#include <jansson.h>

#include "daemon/base/peer.h"
#include "daemon/base/user.h"
#include "daemon/named/table.h"

enum permission { MAY_WRITE = 2, MAY_READ = 4 }; /* as in a file's mode */

/* Checks a request to create a buffer, and describes it in a record that does not yet exist. May
 * block, to look the owner's name up. */
bool record_from_request(const struct peer *peer, const struct named_description *request,
                         struct buffer_record *record, struct failure *failure);

uint64_t record_bytes(const struct buffer_record *record);
uint64_t record_remainders_bytes(const struct buffer_record *record, unsigned record_bits);

/* So many named buffers and bytes of device memory, counted against this one's owner. */
struct charge record_charge(const struct buffer_record *record, uint64_t count, uint64_t bytes);

bool record_permits(const struct buffer_record *record, const struct peer *peer,
                    enum permission permission);

/* Whether `name` stands for this buffer when `peer` says it: "name" or "owner/name". */
bool record_is_called(const struct buffer_record *record, const struct peer *peer,
                      const char *name);

/* A record in the table, as `peer` sees it. */
void record_describe(const struct buffer_record *record, const struct peer *peer,
                     struct named_description *description);
json_t *record_report(const struct buffer_record *record, const struct peer *peer);
