/* Opening and closing connections, and keeping them right across fork. Every connection is locked
 * while the process forks, so the child gets each in a whole state, and at once lets go of all in
 * it that is the parent's. */
#include "client/lib/api/connection.h"

#include <utlist.h>

#include "client/lib/base/received.h"
#include "client/lib/base/result.h"
#include "client/lib/buffer/pool.h"
#include "client/lib/buffer/snapshot.h"
#include "client/lib/connection/descriptor.h"

enum {
    DEFAULT_TIMEOUT_MS = 300 * 1000, /* a large job may wait behind many others */
    DEFAULT_GREETING_MS = 30 * 1000,
};

static pthread_mutex_t connections_mutex = PTHREAD_MUTEX_INITIALIZER;
static gpujob *connections;

static void before_fork(void) {
    pthread_mutex_lock(&connections_mutex);
    for (gpujob *connection = connections; connection; connection = connection->next) {
        link_lock(&connection->link);
        buffers_before_fork(&connection->buffers);
    }
}

static void after_fork_in_parent(void) {
    for (gpujob *connection = connections; connection; connection = connection->next)
        pthread_mutex_unlock(&connection->link.mutex);
    pthread_mutex_unlock(&connections_mutex);
}

static void after_fork_in_child(void) {
    for (gpujob *connection = connections; connection; connection = connection->next) {
        pthread_mutex_unlock(&connection->link.mutex);
        link_disown(&connection->link);
        flights_clear(&connection->flights);
        buffers_after_fork_in_child(&connection->buffers);
    }
    pthread_mutex_unlock(&connections_mutex);
}

__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool greet(struct link *link, int timeout_ms, struct failure *failure) {
    LOCK(link);
    struct wait wait = {.timeout_ms = timeout_ms ? timeout_ms : DEFAULT_GREETING_MS};
    return link_require(link, &wait, failure);
}

gpujob_status gpujob_connect(gpujob **opened, const gpujob_options *options) {
    struct failure failure;
    gpujob_options given = options ? *options : (gpujob_options){0};
    int timeout_ms = given.timeout_ms;
    given.timeout_ms = timeout_ms ? timeout_ms : DEFAULT_TIMEOUT_MS;
    gpujob *connection = calloc(1, sizeof *connection);
    *opened = NULL;
    if (!connection) {
        fail_with_errno(&failure, "cannot make a connection");
        return report_failure(&failure);
    }
    connection->buffers.link = connection->flights.link = &connection->link;
    bool ready = link_init(&connection->link, &given, &failure);
    pthread_mutex_lock(&connections_mutex);
    DL_APPEND(connections, connection);
    pthread_mutex_unlock(&connections_mutex);
    if (!ready || !greet(&connection->link, timeout_ms, &failure)) {
        gpujob_close(connection);
        return report_failure(&failure);
    }
    *opened = connection;
    return GPUJOB_OK;
}

void gpujob_close(gpujob *connection) {
    if (!connection)
        return;
    struct failure ignored;
    struct wait wait = usual_wait(link_lock(&connection->link));
    flights_await_all(&connection->flights, &wait, &ignored);
    link_close(&connection->link);
    flights_clear(&connection->flights);
    pool_clear(&connection->buffers);
    copiers_stop(&connection->buffers.copiers);
    connection_release(connection);
}

void connection_release(gpujob *connection) {
    bool unused = connection->link.closed && !connection->buffers.all;
    link_unlock(&connection->link);
    if (!unused)
        return;
    pthread_mutex_lock(&connections_mutex);
    DL_DELETE(connections, connection);
    pthread_mutex_unlock(&connections_mutex);
    link_destroy(&connection->link);
    free(connection);
}

int gpujob_descriptor(gpujob *connection) {
    LOCK(&connection->link);
    struct failure failure;
    if (!descriptor_open(&connection->link, &failure))
        report_failure(&failure);
    link_arm(&connection->link);
    return connection->link.descriptor.epoll;
}

void gpujob_describe_device(gpujob *connection, gpujob_device *device) {
    LOCK(&connection->link);
    const struct welcome *welcome = &connection->link.welcome;
    *device = (gpujob_device){0};
    memcpy(device->backend, welcome->backend, sizeof device->backend);
    memcpy(device->name, welcome->device, sizeof device->name);
    memcpy(device->uuid, welcome->device_uuid, sizeof device->uuid);
}

gpujob_status gpujob_report(gpujob *connection, char **json) {
    LOCK(&connection->link);
    struct failure failure;
    struct wait wait = usual_wait(&connection->link);
    struct link_request request = REQUEST(.verb = VERB_STATUS);
    size_t size;
    bool answered = request_make(&connection->link, &wait, &request, &failure);
    *json = answered ? read_memfd(request.descriptor, &size, &failure) : NULL;
    close_descriptor(&request.descriptor);
    return *json ? GPUJOB_OK : report_failure(&failure);
}
