#include "daemon/base/peer.h"

#include <errno.h>
#include <stdlib.h>

bool peer_read(int socket, struct peer *peer) {
    *peer = (struct peer){0};
    socklen_t size = sizeof peer->credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer->credentials, &size) != 0)
        return false;

    size = 0; /* too small on purpose: the kernel answers with the size that it needs */
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return true;
    peer->groups = malloc(size);
    if (!peer->groups || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer->groups, &size) != 0) {
        peer_clear(peer);
        return false;
    }
    peer->group_count = size / sizeof *peer->groups;
    return true;
}

void peer_clear(struct peer *peer) {
    free(peer->groups);
    peer->groups = NULL;
    peer->group_count = 0;
}

bool peer_in_group(const struct peer *peer, gid_t group) {
    for (size_t i = 0; i < peer->group_count; i++)
        if (peer->groups[i] == group)
            return true;
    return peer->credentials.gid == group;
}
