#include "daemon/schedule/turns.h"

#include <utlist.h>

/* A user's place in one track's circle. */
struct user_turns {
    struct client *clients;
    struct user_turns *prev, *next; /* prev is NULL while it is not in the circle */
};

static struct user_turns *circles[TRACK_END];

void turns_wait(struct client *client, struct client **waiters) {
    DL_APPEND(*waiters, client);
    client->list = waiters;
}

void turns_remove(struct client *client) {
    if (client->list)
        DL_DELETE(*client->list, client);
    client->list = NULL;
}

void turns_add(struct client *client) {
    if (client->list || !client->queue)
        return;
    enum track track = client->queue->tries_host ? TRACK_HOST : client->queue->track;
    if (!client->user->turns)
        client->user->turns = must_have(calloc(TRACK_END, sizeof(struct user_turns)));
    struct user_turns *user = &client->user->turns[track];
    turns_wait(client, &user->clients);
    if (!user->prev)
        DL_APPEND(circles[track], user);
}

bool turns_are_due(enum track track) { return circles[track]; }

struct client *turns_take(enum track track) {
    while (circles[track]) {
        struct user_turns *user = circles[track];
        DL_DELETE(circles[track], user);
        user->prev = NULL;
        struct client *client = user->clients;
        if (client) {
            turns_remove(client);
            DL_APPEND(circles[track], user);
            return client;
        }
    }
    return NULL;
}

void turns_wake(struct client **waiters) {
    struct client *woken = *waiters, *client, *next;
    *waiters = NULL;
    DL_FOREACH_SAFE(woken, client, next) {
        client->list = NULL;
        turns_add(client);
    }
}
