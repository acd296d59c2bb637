/* The jobs that are with the daemon. Each holds a slot, and credit, from its sending until it is
 * resolved: by its reply, by the loss of the link, or by what the next daemon recalls. It is
 * answered exactly once, by joining the list that the layer above takes from.
 *
 * The daemon is told of a failure at once, so the layer above must take the answered jobs before it
 * sends another, and itself fail the readers of their outputs. */
#pragma once

#include "client/lib/connection/state.h"

enum { CANCEL_GRACE_MS = 200 }; /* for the daemon to say what became of a job that is given up */

enum { REPLY_ARRAYS = 2 }; /* the output, and the fetched values or the scales */

struct sent_job {
    /* From the sender */
    struct reply_array {
        void *data; /* where the reply's bytes go; NULL for a buffer */
        uint64_t bytes;
    } arrays[REPLY_ARRAYS];
    bool writes_buffer;
    bool recallable; /* a default atomic job on a named buffer */

    uint64_t id, expires;
    struct tallies tallies;
    const gpujob_result *failure; /* from result_keep; while it is not answered, it is in doubt */
    struct sent_job *next_answered;
};

bool replies_have_credit(const struct link *link, uint64_t inline_bytes);

/* Gives the job an id and adds it to the outgoing message. The link must be up, with credit. */
bool replies_expect(struct link *link, struct sent_job *sent, struct job *job,
                    uint64_t inline_bytes, struct failure *failure);

/* Answers a job now, with this failure. Its memory is never written after that. */
void replies_abandon(struct link *link, struct sent_job *sent, const struct failure *why);

/* Sets the table's alarm by the deadlines to come, and says whether any job is past its own; or
 * with `abandon` times those out. */
bool replies_find_overdue(struct link *link, uint64_t now, bool abandon);

/* False for a message that makes no sense. */
bool replies_take(struct link *link, struct bytes message);

/* The daemon has gone: fails the jobs that it never answered, but for those it can recall. */
void replies_lose(struct link *link, const struct failure *why);

/* `applied` holds the daemon's applied_job records, or is NULL where it cannot tell. */
void replies_resolve_doubts(struct link *link, const struct bytes *applied);
