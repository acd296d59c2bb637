/* All that the daemon holds for one connection. A client outlives its control socket for as long as
 * jobs in flight or a request refer to it, and is freed only between turns of the loop. */
#pragma once

#include "daemon/base/loop.h"
#include "daemon/client/buffer.h"
#include "daemon/named/applied_log.h"
#include "daemon/transport/transport.h"
#include "proto/failed_writes.h"

/* A client's place in the line for a named buffer. */
struct line_place {
    struct client *client;
    struct hazards *hazards;
    struct line_place *prev, *next;
};

struct client {
    struct user *user;
    struct peer peer;
    uint64_t references;

    /* The control socket */
    struct watch watch;
    struct applied_log *applied_log; /* NULL before the hello */
    int socket;                      /* -1 once closed */
    bool may_return;                 /* to ask what became of its jobs */
    bool has_request;
    uint8_t token[TOKEN_SIZE];
    UT_hash_handle hh;
    struct client *older, *newer; /* among the open clients, and then among those to be freed */

    /* Buffer number n is at n - 1; a free number has NULL. */
    struct open_buffer **buffers;
    uint32_t buffer_capacity, buffer_count, first_vacancy;

    /* Jobs, which are the scheduler's */
    struct admitted_job *queue;
    uint64_t received; /* also the sequence number of the next job */
    uint64_t waiting, unanswered, unanswered_bytes;
    struct client **list, *prev, *next;
    struct line_place places[ROLE_END];
    struct client *followers; /* who wait for this client's first job to leave the line */
    bool in_line;
    struct failed_writes failed_writes;
    uint64_t failed_write_bytes; /* as counted against the inline memory */

    /* Replies */
    msgpack_sbuffer outbox;
    struct client *next_with_mail;
    struct channel *channel; /* NULL before its first message */
    bool has_mail;
};

/* Takes over the socket and the peer. The client starts with the socket's reference. */
struct client *client_new(int socket, struct peer peer, struct user *user);

/* Makes the client's token known, with an applied log. */
bool client_register(struct client *client, struct failure *failure);

/* NULL unless the token is that of an open client. */
struct client *client_with_token(const uint8_t token[TOKEN_SIZE]);

/* The open clients, linked by `newer`. */
struct client *clients_open(void);

static inline bool client_is_open(const struct client *client) { return client->socket >= 0; }

/* Closes the socket, forgets the token, and lets go of the buffers. */
void client_close(struct client *client);

void client_unref(struct client *client);

/* Frees the clients that have no reference left. */
void clients_sweep(void);

/* Takes over a reference, and returns the buffer's number. */
uint32_t client_add_buffer(struct client *client, struct open_buffer *buffer);
void client_free_buffer(struct client *client, uint64_t number);

static inline struct open_buffer *client_buffer(const struct client *client, uint64_t number) {
    return number - 1 < client->buffer_capacity ? client->buffers[number - 1] : NULL;
}
