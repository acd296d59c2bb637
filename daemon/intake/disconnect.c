#include "daemon/intake/disconnect.h"

#include "daemon/base/log.h"
#include "daemon/base/metrics.h"
#include "daemon/schedule/scheduler.h"

/* Closing a socket with packets unread resets it, which the peer would see before the last word. */
static void say_last_word(int socket, const struct failure *failure) {
    control_send(socket, &(struct control){.failure = *failure}, -1);
    shutdown(socket, SHUT_RDWR);
    for (char byte; recv(socket, &byte, 1, MSG_DONTWAIT) > 0;)
        continue;
}

void disconnect(struct client *client) {
    struct failure gone;
    fail(&gone, STATUS_DISCONNECTED, "the connection has closed");
    loop_unwatch(client->socket);
    client_close(client);
    scheduler_withdraw(client, &gone);
    scheduler_cancel(client, NULL);
}

void disconnect_with(struct client *client, const struct failure *last_word) {
    say_last_word(client->socket, last_word);
    client->may_return = true;
    disconnect(client);
}

static void note_refusal(const struct peer *peer, const struct failure *failure) {
    metrics.connections_dropped++;
    metrics.errors[failure->status]++;
    log_message(LOG_WARNING, "disconnected process %d of user %u: %s", peer->credentials.pid,
                peer->credentials.uid, failure->message);
}

void disconnect_offender(struct client *client, const struct failure *last_word) {
    note_refusal(&client->peer, last_word);
    disconnect_with(client, last_word);
}

void turn_away(int socket, const struct peer *peer, const struct failure *last_word) {
    note_refusal(peer, last_word);
    say_last_word(socket, last_word);
}

void disconnect_all_at_exit(const struct failure *last_word) {
    for (struct client *client = clients_open(); client; client = client->newer)
        say_last_word(client->socket, last_word);
}
