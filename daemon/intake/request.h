/* The verbs of the control socket. Each request gets one response: at once, or after a
 * blocking task. */
#pragma once

#include "daemon/client/client.h"

/* Takes over the descriptor, which is -1 for none. */
void request_begin(struct client *client, const struct control *message, int descriptor);
