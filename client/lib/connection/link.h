/* Greeting the daemon, noticing that it has gone, and finding its successor. It is a state machine
 * that never blocks, driven by whichever thread waits, so an event loop recovers just as a blocking
 * caller does. The link is up only once every job of the last daemon is resolved.
 *
 * While a blocked thread or an event loop relies on the transport's signal, every function here
 * leaves it armed. */
#pragma once

#include "client/lib/connection/state.h"

/* For a link of zeros. Even if it fails, end with link_close and link_destroy. */
bool link_init(struct link *link, const gpujob_options *options, struct failure *failure);

/* Starts to bring up a link that is down. */
void link_dial(struct link *link);

/* Notices a daemon that went while the connection was idle, before anything is sent to it. */
void link_check(struct link *link);

/* Sends the outgoing message, if anything in it is due. */
void link_flush(struct link *link);

/* Takes in a message of replies, if one is there. */
bool link_receive(struct link *link);

/* Likewise, once a descriptor of the transport has polled as readable. */
void link_heed(struct link *link, int descriptor);

/* Takes in replies until the transport's signal is armed. */
void link_arm(struct link *link);

static inline uint64_t link_next_alarm(const struct link *link) {
    return MIN(link->alarm, link->replies.alarm);
}

/* Deals with all that is due: both sockets and the alarms. */
void link_attend(struct link *link);

/* Both answer every job and leave the link down: for good, or in a forked child until next used. */
void link_close(struct link *link);
void link_disown(struct link *link);

void link_destroy(struct link *link);
