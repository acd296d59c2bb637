/* Finding a daemon. An endpoint that is named, or has once been found, never falls through to
 * another. */
#pragma once

#include "proto/endpoint.h"
#include "proto/status.h"

/* Sets the endpoint that the caller or the environment names, if either does. */
bool dial_choose(char endpoint[ENDPOINT_SIZE], const char *named, struct failure *failure);

/* Connects a control socket, and sets an endpoint that is empty. Never blocks. STATUS_NO_DAEMON
 * where nothing listens. */
bool dial(int control, char endpoint[ENDPOINT_SIZE], struct failure *failure);
