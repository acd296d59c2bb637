#include "daemon/client/outbox.h"

#include <utlist.h>

static struct client *with_mail;

static void note_mail(struct client *client, bool encoded) {
    if (!encoded)
        must_have(NULL);
    if (client->has_mail)
        return;
    client->has_mail = true;
    client->references++;
    LL_PREPEND2(with_mail, client, next_with_mail);
}

void outbox_add_reply(struct client *client, const struct reply *reply) {
    if (client_is_open(client))
        note_mail(client, encode_reply(&client->outbox, reply));
}

void outbox_add_failure(struct client *client, uint64_t id, const struct failure *failure) {
    if (client_is_open(client))
        note_mail(client, encode_failed_reply(&client->outbox, id, failure));
}

struct client *outboxes_send(struct failure *failure) {
    while (with_mail) {
        struct client *client = with_mail;
        with_mail = client->next_with_mail;
        client->has_mail = false;
        client_unref(client);
        if (client_is_open(client) && !channel_send(client->channel, &client->outbox, failure))
            return client;
    }
    return NULL;
}
