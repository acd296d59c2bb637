/* Requests on the control socket. Several threads may have one outstanding at once. */
#pragma once

#include "client/lib/connection/wait.h"

#define REQUEST(...) ((struct link_request){.message = {__VA_ARGS__}, .descriptor = -1})

/* Brings the link up, if it is not. */
bool link_require(struct link *link, struct wait *wait, struct failure *failure);

/* Brings the link up if need be. False also where the response is a failure. */
bool request_make(struct link *link, struct wait *wait, struct link_request *request,
                  struct failure *failure);
