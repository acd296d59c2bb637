/* A daemon owns its folder for as long as its control socket listens. The folder's lock only keeps
 * two that start together from both finding it free. */
#include "daemon/process/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/store.h"
#include "proto/system.h"
#include "proto/wire.h"

#define OWN_LISTENER "own-listener"

static bool address_in(const char *folder, const char *name, struct sockaddr_un *address,
                       struct failure *failure) {
    return endpoint_address(address, folder, name) ||
           fail(failure, STATUS_INVALID,
                "the endpoint is too long for a socket's path, which has at most %zu bytes; use a "
                "shorter --endpoint than %s",
                sizeof address->sun_path - 1, folder);
}

static bool choose_folder(const struct daemon_options *options, char folder[ENDPOINT_SIZE],
                          struct failure *failure) {
    const char *named = options->endpoint ? options->endpoint : getenv(ENDPOINT_VARIABLE);
    if (named && *named)
        snprintf(folder, ENDPOINT_SIZE, "%s", named);
    else if (!endpoint_of_user(folder, options->device)) {
        if (geteuid() != 0)
            return fail(failure, STATUS_INVALID,
                        "XDG_RUNTIME_DIR is not set, so there is no default endpoint; use "
                        "--endpoint DIR, or gpujobd -- COMMAND");
        endpoint_of_system(folder, options->device);
    }
    struct sockaddr_un address;
    return address_in(folder, CONTROL_SOCKET_NAME, &address, failure);
}

/* With its parents, which anyone may pass through. */
static bool make_folder(char *folder, const struct daemon_options *options,
                        struct failure *failure) {
    for (char *slash = folder; (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(folder, 0755);
        *slash = '/';
    }
    if (mkdir(folder, options->has_group ? 0750 : 0700) != 0)
        return errno == EEXIST || fail_with_errno(failure, "cannot create %s", folder);
    if (options->has_group && chown(folder, (uid_t)-1, options->group) != 0) {
        fail_with_errno(failure, "cannot give the --group %s", folder);
        rmdir(folder);
        return false;
    }
    return true;
}

/* Whoever can replace the sockets receives the clients' data. */
static bool check_folder(int directory, const char *folder, struct failure *failure) {
    struct stat status;
    if (directory < 0 || fstat(directory, &status) != 0)
        return fail_with_errno(failure, "cannot open the folder %s", folder);
    bool trusted_owner = status.st_uid == geteuid() || status.st_uid == 0;
    bool open_to_all = (status.st_mode & S_IWOTH) && !(status.st_mode & S_ISVTX);
    return (trusted_owner && !open_to_all) ||
           fail(failure, STATUS_DENIED,
                "another user could replace the sockets in %s; use a folder of your own", folder);
}

static bool someone_listens(const char *folder) {
    struct sockaddr_un address;
    CLOSED_ON_RETURN int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    return endpoint_address(&address, folder, CONTROL_SOCKET_NAME) &&
           (connect(probe, (struct sockaddr *)&address, sizeof address) == 0 ||
            (errno != ENOENT && errno != ECONNREFUSED));
}

static bool listen_at(const char *folder, const char *name, int type,
                      const struct daemon_options *options, int *listener,
                      struct failure *failure) {
    struct sockaddr_un address;
    if (!address_in(folder, name, &address, failure))
        return false;
    const char *path = address.sun_path;
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return fail(failure, STATUS_EXISTS, "%s is in the way, and is not a socket", path);
    unlink(path);

    *listener = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    umask(options->has_group ? 0117 : 0177);
    if (bind(*listener, (struct sockaddr *)&address, sizeof address) != 0)
        return fail_with_errno(failure, "cannot bind %s", path);
    if (options->has_group && chown(path, (uid_t)-1, options->group) != 0)
        return fail_with_errno(failure, "cannot give the --group %s", path);
    if (listen(*listener, INT_MAX) != 0)
        return fail_with_errno(failure, "cannot listen at %s", path);
    store_keep(OWN_LISTENER, *listener);
    return true;
}

static bool bind_both(const struct daemon_options *options, struct endpoint *endpoint,
                      struct failure *failure) {
    char *folder = endpoint->folder;
    if (!choose_folder(options, folder, failure) || !make_folder(folder, options, failure))
        return false;
    CLOSED_ON_RETURN int directory = open(folder, O_RDONLY | O_DIRECTORY);
    if (!check_folder(directory, folder, failure))
        return false;
    if (flock(directory, LOCK_EX | LOCK_NB) != 0 || someone_listens(folder))
        return fail(failure, STATUS_EXISTS,
                    "another daemon listens at %s; use that one, or another --endpoint", folder);
    return listen_at(folder, JOB_SOCKET_NAME, SOCK_STREAM, options, &endpoint->job_listener,
                     failure) &&
           listen_at(folder, CONTROL_SOCKET_NAME, SOCK_SEQPACKET, options,
                     &endpoint->control_listener, failure);
}

static bool adopt_both(struct endpoint *endpoint, struct failure *failure) {
    if (endpoint->control_listener < 0 || endpoint->job_listener < 0)
        return fail(failure, STATUS_INVALID,
                    "socket activation must pass two sockets: ListenSequentialPacket=DIR/%s and "
                    "ListenStream=DIR/%s",
                    CONTROL_SOCKET_NAME, JOB_SOCKET_NAME);
    fcntl(endpoint->control_listener, F_SETFL, O_NONBLOCK);
    fcntl(endpoint->job_listener, F_SETFL, O_NONBLOCK);
    endpoint->bound_by_us = store_claim(OWN_LISTENER) >= 0;

    struct sockaddr_un address = {0};
    getsockname(endpoint->control_listener, (struct sockaddr *)&address,
                &(socklen_t){sizeof address - 1});
    const char *slash = strrchr(address.sun_path, '/');
    snprintf(endpoint->folder, sizeof endpoint->folder, "%.*s",
             slash ? (int)(slash - address.sun_path) : 0, address.sun_path);
    return true;
}

bool endpoint_open(const struct daemon_options *options, struct endpoint *endpoint,
                   struct failure *failure) {
    endpoint->control_listener = store_claim_listener(SOCK_SEQPACKET);
    endpoint->job_listener = store_claim_listener(SOCK_STREAM);
    if (endpoint->control_listener >= 0 || endpoint->job_listener >= 0)
        return adopt_both(endpoint, failure);
    mode_t usual_mask = umask(0);
    endpoint->bound_by_us = bind_both(options, endpoint, failure);
    umask(usual_mask);
    return endpoint->bound_by_us;
}

/* The control socket goes last, since another daemon may start as soon as it is gone. */
void endpoint_unlink(const char *folder) {
    struct sockaddr_un address;
    if (endpoint_address(&address, folder, JOB_SOCKET_NAME))
        unlink(address.sun_path);
    if (endpoint_address(&address, folder, CONTROL_SOCKET_NAME))
        unlink(address.sun_path);
}
