/* Replies on their way out. A client's replies gather while the loop works, and leave as one
 * message. */
#pragma once

#include "daemon/client/client.h"

/* Both do nothing for a client that has closed. */
void outbox_add_reply(struct client *client, const struct reply *reply);
void outbox_add_failure(struct client *client, uint64_t id, const struct failure *failure);

/* Sends what has gathered. Stops at a client that cannot take its replies, and returns it to be
 * disconnected; NULL once all are sent. */
struct client *outboxes_send(struct failure *failure);
