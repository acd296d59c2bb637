#include "client/lib/connection/dial.h"

#include <errno.h>
#include <limits.h>

#include "proto/system.h"
#include "proto/wire.h"

/* A relative path would stop working at the program's next chdir. */
static void remember(char endpoint[ENDPOINT_SIZE], const char *folder) {
    char absolute[PATH_MAX];
    struct sockaddr_un address;
    bool use_absolute = folder[0] != '/' && realpath(folder, absolute) &&
                        endpoint_address(&address, absolute, CONTROL_SOCKET_NAME);
    snprintf(endpoint, ENDPOINT_SIZE, "%s", use_absolute ? absolute : folder);
}

bool dial_choose(char endpoint[ENDPOINT_SIZE], const char *named, struct failure *failure) {
    struct sockaddr_un address;
    if (named && !*named)
        return fail(failure, STATUS_INVALID, "the endpoint is empty; name the daemon's folder");
    named = named ? named : secure_getenv(ENDPOINT_VARIABLE);
    if (!named || !*named)
        return true;
    if (!endpoint_address(&address, named, CONTROL_SOCKET_NAME))
        return fail(failure, STATUS_INVALID,
                    "the endpoint %.160s is too long: a socket's path ends at %zu bytes", named,
                    sizeof address.sun_path - 1);
    remember(endpoint, named);
    return true;
}

/* Returns 0 or errno. */
static int dial_folder(int control, const char *folder) {
    struct sockaddr_un address;
    if (!endpoint_address(&address, folder, CONTROL_SOCKET_NAME))
        return ENOENT;
    return connect(control, (struct sockaddr *)&address, sizeof address) ? errno : 0;
}

static bool means_no_daemon(int error) {
    return error == ENOENT || error == ECONNREFUSED || error == ENOTDIR;
}

static bool fail_to_dial(int error, const char *folder, const char *tried_first,
                         struct failure *failure) {
    if (error == EACCES || error == EPERM)
        return fail(failure, STATUS_DENIED,
                    "permission to reach gpujobd at %.107s is denied; join the group that owns its "
                    "sockets, or start your own with `gpujobd &`",
                    folder);
    if (error == EAGAIN)
        return fail(failure, STATUS_DISCONNECTED, "gpujobd at %.107s is not taking connections",
                    folder);
    if (means_no_daemon(error))
        return fail(failure, STATUS_NO_DAEMON,
                    "no daemon is listening at %.100s%s%.100s; start one with `gpujobd &`, or run "
                    "the command under its own with `gpujobd -- COMMAND`",
                    tried_first, *tried_first ? " or " : "", folder);
    errno = error;
    return fail_with_errno(failure, "cannot connect to gpujobd");
}

bool dial(int control, char endpoint[ENDPOINT_SIZE], struct failure *failure) {
    if (*endpoint) {
        int error = dial_folder(control, endpoint);
        return !error || fail_to_dial(error, endpoint, "", failure);
    }
    char own[ENDPOINT_SIZE], shared[ENDPOINT_SIZE];
    if (!endpoint_of_user(own, 0))
        own[0] = '\0';
    endpoint_of_system(shared, 0);
    int error = *own ? dial_folder(control, own) : ENOENT;
    const char *folder = means_no_daemon(error) ? shared : own;
    if (folder == shared)
        error = dial_folder(control, shared);
    if (error)
        return fail_to_dial(error, folder, own, failure);
    remember(endpoint, folder);
    return true;
}
