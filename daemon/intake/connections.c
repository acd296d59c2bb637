#include "daemon/intake/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "daemon/base/metrics.h"
#include "daemon/intake/disconnect.h"
#include "daemon/intake/request.h"
#include "daemon/transport/job_sockets.h"

static int listening = -1;

static void on_control(void *context) {
    struct client *client = context;
    if (!client_is_open(client))
        return;
    if (client->has_request) { /* only a hang-up is watched for */
        disconnect(client);
        return;
    }
    struct control request;
    int descriptor;
    int error = control_receive(client->socket, &request, &descriptor);
    struct failure failure;
    if (!error && !request.id) {
        close_descriptor(&descriptor);
        fail(&failure, STATUS_PROTOCOL_ERROR, "a request needs an id other than 0");
        disconnect_offender(client, &failure);
    } else if (!error) {
        client->has_request = true;
        loop_rewatch(client->socket, EPOLLRDHUP, &client->watch);
        request_begin(client, &request, descriptor);
    } else if (error == -EBADMSG) {
        fail(&failure, STATUS_PROTOCOL_ERROR, "a malformed message on the control socket");
        disconnect_offender(client, &failure);
    } else if (error != -EAGAIN && error != -EINTR) {
        disconnect(client);
    }
}

static void welcome(int socket, struct peer peer) {
    struct user *user = user_of(peer.credentials.uid);
    struct failure failure;
    if (!job_sockets_check_room(user, &failure) ||
        !quota_take(user, LIMIT_CONNECTIONS, 1, &failure)) {
        turn_away(socket, &peer, &failure);
        peer_clear(&peer);
        close(socket);
        return;
    }
    struct client *client = client_new(socket, peer, user);
    client->watch = (struct watch){on_control, client};
    metrics.connections_accepted++;
    if (!loop_watch(socket, EPOLLIN | EPOLLRDHUP, &client->watch)) {
        fail_with_errno(&failure, "gpujobd cannot watch a connection");
        disconnect_offender(client, &failure);
    }
}

static void on_listener(void *context) {
    (void)context;
    int socket = accept4(listening, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct peer peer;
    if (socket >= 0 && peer_read(socket, &peer))
        welcome(socket, peer);
    else if (socket >= 0)
        close(socket);
}

bool connections_listen(int listener, struct failure *failure) {
    static struct watch watch = {.ready = on_listener};
    listening = listener;
    fcntl(listener, F_SETFL, fcntl(listener, F_GETFL) | O_NONBLOCK);
    return loop_watch(listener, EPOLLIN, &watch) ||
           fail_with_errno(failure, "gpujobd cannot watch the control socket");
}

void connections_stop_listening(void) {
    if (listening >= 0)
        loop_unwatch(listening);
    listening = -1;
}
