/* The job socket, a ZeroMQ ROUTER. A client's replies count as its user's inline memory until it
 * has read them, and its connection to this socket ends with its channel. No reply is ever dropped
 * for lack of room: sending fails instead, for a client with more of them unread than its credit
 * allows, or with many unread while inline memory is far past its limit. */
#pragma once

#include "daemon/transport/transport.h"

extern const struct server_transport ZEROMQ_TRANSPORT;

bool zeromq_start(int listener, struct failure *failure);
