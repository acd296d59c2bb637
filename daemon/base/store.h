/* The descriptors that outlive this process, each under a name. They arrive by the LISTEN_FDS
 * convention, from systemd or from the daemon's own earlier self, and leave the same way. Lasting
 * ones are also kept in systemd's descriptor store, where there is one, and so survive a crash.
 *
 * The store holds numbers, not copies: a descriptor stays its user's to close, after store_drop.
 * Any thread may call these. */
#pragma once

#include <stdnoreturn.h>

#include "proto/status.h"

/* Takes in what was passed. Before any other call. */
void store_open(void);

/* Return a descriptor that was passed, and go on keeping it; or -1. */
int store_claim(const char *name);
int store_claim_listener(int socket_type);

/* Closes and drops what was passed and never claimed, such as a half-made buffer's memory. */
void store_discard_unclaimed(void);

/* Keeps a descriptor for store_execute alone. */
void store_keep(const char *name, int descriptor);

/* Also hands it to systemd, and blocks until systemd has it. */
bool store_keep_lasting(const char *name, int descriptor, struct failure *failure);

void store_drop(const char *name);

/* Whether lasting descriptors outlive a crash. */
bool store_is_supervised(void);

/* Executes this program afresh with all that is kept, whatever other threads are doing. */
noreturn void store_execute(char *const *arguments);
