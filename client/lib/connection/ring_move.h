/* Moving a link from the job socket to a ring. It goes on by the socket while the daemon makes the
 * ring, and stays there if that fails: nothing but speed depends on it. */
#pragma once

#include "client/lib/connection/state.h"

/* Settles link.options.ring, from the environment if the caller left it open. */
bool ring_move_choose(struct link *link, struct failure *failure);

/* Once the daemon has welcomed the link. True if that must wait for its ring before it comes up. */
bool ring_move_start(struct link *link);

/* After sending: asks for a ring if the link keeps busy. */
void ring_move_if_busy(struct link *link);

/* For the response with ring_move.request_id. It may take the descriptor. */
void ring_move_finish(struct link *link, const struct control *response, int *descriptor);
