/* Admission: a valid job joins its client's queue if its buffers exist and the credit and the
 * limits have room. Any other job gets its reply at once. Either way it takes the client's next
 * sequence number. */
#pragma once

#include "daemon/client/client.h"

/* Fails only for a client that has gone beyond its credit. */
bool admit_job(struct client *client, const struct job *asked, struct message *message,
               struct failure *failure);

void refuse_job(struct client *client, const struct job *job, const struct failure *failure);

bool fail_beyond_credit(enum limit passed, struct failure *failure);
