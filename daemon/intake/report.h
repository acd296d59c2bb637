/* The daemon's state as JSON, for gpujobctl status. A user sees the totals, but only their own
 * clients and the named buffers that they may read; root sees all. */
#pragma once

#include "daemon/base/peer.h"
#include "proto/status.h"

/* The loop's figures, copied so that the report can be written off the loop. The caller frees it.
 */
struct snapshot *report_snapshot(const struct peer *reader);

/* Blocking. Returns a memfd, which the caller closes, or -1. */
int report_write(const struct snapshot *snapshot, const struct peer *reader, uint64_t *bytes,
                 struct failure *failure);
