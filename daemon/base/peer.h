/* Who is at the other end of a control socket, as the kernel saw it when it connected. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

struct peer {
    struct ucred credentials; /* pid, uid and gid */
    gid_t *groups;
    size_t group_count;
};

/* Never blocks. Sets errno on failure. */
bool peer_read(int socket, struct peer *peer);
void peer_clear(struct peer *peer);

bool peer_in_group(const struct peer *peer, gid_t group);
