#include "daemon/client/client.h"

#include <sys/random.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/metrics.h"

enum { FAILED_WRITES_FOR_EACH_CREDIT = 8 };

static struct client *open_clients, *by_token, *unreferenced;

struct client *client_new(int socket, struct peer peer, struct user *user) {
    struct client *client = must_have(malloc(sizeof *client));
    *client = (struct client){.user = user, .peer = peer, .references = 1, .socket = socket};
    client->failed_writes.limit = FAILED_WRITES_FOR_EACH_CREDIT * limits.values[LIMIT_CREDIT_JOBS];
    DL_APPEND2(open_clients, client, older, newer);
    return client;
}

bool client_register(struct client *client, struct failure *failure) {
    if (getrandom(client->token, TOKEN_SIZE, 0) != TOKEN_SIZE)
        return fail_with_errno(failure, "gpujobd cannot make a token");
    client->applied_log = applied_log_open(client->token, client->user->uid, failure);
    if (!client->applied_log)
        return false;
    HASH_ADD(hh, by_token, token, TOKEN_SIZE, client);
    return true;
}

struct client *client_with_token(const uint8_t token[TOKEN_SIZE]) {
    struct client *client;
    HASH_FIND(hh, by_token, token, TOKEN_SIZE, client);
    return client;
}

struct client *clients_open(void) {
    return open_clients;
}

void client_close(struct client *client) {
    close(client->socket);
    client->socket = -1;
    DL_DELETE2(open_clients, client, older, newer);
    if (client->applied_log)
        HASH_DELETE(hh, by_token, client);
    for (uint32_t number = 1; number <= client->buffer_capacity; number++)
        client_free_buffer(client, number);
    client_unref(client);
}

void client_unref(struct client *client) {
    if (--client->references == 0)
        LL_PREPEND2(unreferenced, client, newer);
}

void clients_sweep(void) {
    while (unreferenced) {
        struct client *client = unreferenced;
        unreferenced = client->newer;
        if (client->applied_log)
            applied_log_close(client->applied_log, client->may_return);
        quota_return(client->user, LIMIT_CONNECTIONS, 1);
        failed_writes_clear(&client->failed_writes);
        inline_memory_add(client->user, -(int64_t)client->failed_write_bytes);
        msgpack_sbuffer_destroy(&client->outbox);
        if (client->channel)
            client->channel->transport->close(client->channel);
        peer_clear(&client->peer);
        free(client->buffers);
        free(client);
        metrics.freed++;
    }
}

uint32_t client_add_buffer(struct client *client, struct open_buffer *buffer) {
    const size_t size = sizeof(struct open_buffer *);
    if (client->buffer_count == client->buffer_capacity) {
        uint32_t added = client->buffer_capacity + 8;
        client->buffer_capacity += added;
        client->buffers = must_have(reallocarray(client->buffers, client->buffer_capacity, size));
        memset(client->buffers + client->buffer_count, 0, added * size);
    }
    while (client->buffers[client->first_vacancy])
        client->first_vacancy++;
    client->buffers[client->first_vacancy] = buffer;
    client->buffer_count++;
    return ++client->first_vacancy;
}

void client_free_buffer(struct client *client, uint64_t number) {
    struct open_buffer *buffer = client_buffer(client, number);
    if (!buffer)
        return;
    client->buffers[number - 1] = NULL;
    client->buffer_count--;
    if (number - 1 < client->first_vacancy)
        client->first_vacancy = (uint32_t)(number - 1);
    buffer_unref(buffer);
}
