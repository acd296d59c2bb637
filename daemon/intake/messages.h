/* Reads clients' messages. Each job in one is decoded, validated and offered for admission, and
 * each note takes effect in its place among them. */
#pragma once

#include "proto/status.h"

/* Takes about a launch's worth of jobs, or a lone one, and returns whether any message had come.
 * With a `refusal`, every job fails so. */
bool messages_take(const struct failure *refusal);
