/* For each connection, the last default atomic jobs that took effect on named buffers. A log
 * outlives the daemon, so that a client that lost its replies can ask what became of its jobs.
 * Any thread may call these. */
#pragma once

#include <sys/types.h>

#include "proto/control.h"

struct applied_log;

/* Once the table is open. The logs in it are now those of lost connections. */
void applied_log_start(uint64_t credit_jobs);

/* At a connection's hello. Does not block. */
struct applied_log *applied_log_open(const uint8_t token[TOKEN_SIZE], uid_t user,
                                     struct failure *failure);

/* Once the connection's jobs have all ended. `keep` is for one that the daemon has closed, whose
 * client may come back to ask. Does not block. */
void applied_log_close(struct applied_log *log, bool keep);

const uint8_t *applied_log_token(const struct applied_log *log);

/* Its place in the table. */
uint32_t applied_log_number(const struct applied_log *log);

void applied_log_append(struct applied_log *log, struct applied_job job);

/* For a job that only the next process can settle. Until then the log cannot be recalled. */
void applied_log_leave_unsettled(struct applied_log *log);

/* Adds a job that recovery has finished to a lost connection's log, unless it is there. */
bool applied_log_append_recovered(const uint8_t token[TOKEN_SIZE], struct applied_job job,
                                  struct failure *failure);

/* Answers VERB_RECALL: a memfd of applied_job, which the caller closes, and its size; or -1. */
int applied_log_recall(const uint8_t token[TOKEN_SIZE], uid_t user, uint64_t *bytes,
                       struct failure *failure);

/* The logs of lost connections as bytes, which the caller frees, and back again: for a stop, which
 * ends the table. Both are for a daemon that has no connection. */
char *applied_logs_pack(size_t *size);
void applied_logs_unpack(const char *bytes, size_t size);
