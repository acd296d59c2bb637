/* The ends of connections. A client's waiting jobs are dropped and its running ones cancelled where
 * that is allowed; it gets no further reply. */
#pragma once

#include "daemon/client/client.h"

/* For a client that has hung up. */
void disconnect(struct client *client);

/* Tells the client why. It may come back to ask what became of its jobs. */
void disconnect_with(struct client *client, const struct failure *last_word);

/* The same, for a client that broke a rule, which is logged and counted. */
void disconnect_offender(struct client *client, const struct failure *last_word);

/* Likewise for a socket that has no client yet, and which the caller closes. */
void turn_away(int socket, const struct peer *peer, const struct failure *last_word);

/* Says the last word on every socket and frees nothing: for a process that is about to end. */
void disconnect_all_at_exit(const struct failure *last_word);
