/* Sending a flight to the daemon, and waiting for it. */
#pragma once

#include "client/lib/job/flight.h"

/* Past this many plain bytes a copy through a host buffer is quicker than a message. */
enum { QUICK_INLINE_BYTES = 32 << 10 };

/* Whether the job can go in a message as it is. */
bool fits_inline(const struct link *link, const struct checked_job *job);

/* Waits for credit, and adds the job to the outgoing message unless it reads a failed write by
 * then. Reconnecting, if need be, has the connection's own timeout. */
bool flight_send(struct flights *flights, struct wait *wait, struct flight *flight,
                 struct checked_job *job, struct failure *failure);

/* Waits for a flight that is not queued, and collects it. If the wait ends first, the job is
 * cancelled. */
void flight_await(struct flights *flights, struct wait *wait, struct flight *flight,
                  gpujob_result *result);

void flights_cancel(struct flights *flights, uint64_t tag);
