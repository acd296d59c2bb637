/* Control sockets: who connects, and what they ask. A client has one request at a
 * time in hand, so its others wait in the kernel and take nothing of the daemon. */
#pragma once

#include "proto/status.h"

bool connections_listen(int listener, struct failure *failure);
void connections_stop_listening(void);
