/* The connections that ZeroMQ has accepted on the job socket, each counted against its user.
 *
 * ZeroMQ has no option that limits them, ends one, or bounds a message of many frames, and it
 * aborts when descriptors run out. So job_sockets.c defines accept4, recv and close, which libzmq
 * then calls in place of the C library's. They pass every call on, and on ZeroMQ's thread they also
 * count. */
#pragma once

#include "daemon/base/user.h"
#include "daemon/transport/frames.h"

/* One accepted connection, for as long as it is open. All zeros is none. */
struct job_socket {
    int descriptor;
    uint64_t serial;
};

/* A message in the middle of which a job socket was closed, and why. */
struct cut_message {
    struct message_head head;
    struct failure failure;
    struct cut_message *next;
};

/* The descriptor on which ZeroMQ will accept. Before it does. */
void job_sockets_start(int listener);

/* Once ZeroMQ's thread has ended. */
void job_sockets_stop(void);

/* Fails for a user who has so many open that another connection's might be turned away. */
bool job_sockets_check_room(struct user *user, struct failure *failure);

/* For the loop, which frees it. NULL if there is none. */
struct cut_message *job_sockets_take_cut(void);

/* For the loop to call whenever ZeroMQ has no message left. */
void job_sockets_note_drained(void);

/* Whether one has closed lately, so that the loop should ask ZeroMQ even if no message is there. */
bool job_sockets_need_drain(void);

/* The one that a message came by, from its descriptor. None if that has closed, or if the message
 * could still be from an earlier one with the same number. */
struct job_socket job_socket_find(int descriptor);

/* ZeroMQ then closes it, and frees the replies that it held for it. */
void job_socket_end(struct job_socket socket);
