/* The job socket, a ZeroMQ ROUTER. Its routing ids are chosen by the peers, so they only say where
 * to send. A client that keeps within its credit cannot have more replies unread than that credit
 * allows, so sending fails for one that does, and no reply is ever dropped for lack of room. */
#pragma once

#include "daemon/transport/transport.h"

extern const struct server_transport ZEROMQ_TRANSPORT;

bool zeromq_start(int listener, struct failure *failure);
