/* What a link sends. The message that is being filled leaves when it is full or flushed, so whoever
 * adds a job, or a note that cannot wait, calls link_flush or waits before it unlocks the link. */
#pragma once

#include "client/lib/connection/state.h"

/* The most that a job takes in a message beside its inline operands. */
enum { JOB_OVERHEAD = 512 };

/* False, with errno set, for want of memory. */
bool outgoing_add_job(struct link *link, const struct job *job, uint64_t inline_bytes);

/* Dropped unless the link is up. NOTE_KNOWN waits for a later entry to travel with. */
void outgoing_add_note(struct link *link, enum note note, uint64_t subject);

void outgoing_send(struct link *link);

/* Sends a request of the link's own on the control socket, and returns its id. A failure needs no
 * care: the socket will read as closed, after any last word from the daemon. */
uint64_t outgoing_ask(struct link *link, struct control request);
