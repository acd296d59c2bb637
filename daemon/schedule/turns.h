/* Whose turn it is. Users take turns, and within a user's turns so do its clients, so a user gains
 * nothing by opening more connections.
 *
 * A client with queued jobs is on at most one list: the turns of its first job's track, or the
 * waiters of whatever holds that job back. One that is on neither has all the launches it may. */
#pragma once

#include "daemon/client/admitted_job.h"

/* Gives a client a turn, unless it has no queued job or is on a list already. */
void turns_add(struct client *client);

/* A quick check: false only if turns_take would give NULL. */
bool turns_are_due(enum track track);

/* Takes the client whose turn it is on a track; NULL if there is none. */
struct client *turns_take(enum track track);

/* Takes a client off whichever list it is on. */
void turns_remove(struct client *client);

/* Keeps a client that is on no list among `waiters`, until turns_wake gives them all a turn. */
void turns_wait(struct client *client, struct client **waiters);
void turns_wake(struct client **waiters);
