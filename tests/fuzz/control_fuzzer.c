/* The input is one connection's packets, one msgpack value each, which go to a whole daemon on
 * another thread. Each must get a response or end the connection. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/named/applied_log.h"
#include "daemon/named/named.h"
#include "daemon/process/endpoint.h"
#include "daemon/server.h"
#include "kernels/cpu/cpu.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { PATIENCE_MS = 20000, MEMFD_BYTES = 4096 };

static char folder[] = "/tmp/gpujob-fuzz-XXXXXX";
static struct server_setup setup;
static int sealed_memfd;

static void *serve(void *unused) {
    struct failure failure;
    struct server server;
    bool opened = server_open(&server, &setup, &failure);
    assert(opened);
    server_run(&server, &failure);
    abort();
    return unused;
}

static void remove_folder(void) {
    endpoint_unlink(folder);
    rmdir(folder);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    struct daemon_options options = {.endpoint = mkdtemp(folder)};
    struct endpoint endpoint;
    struct failure failure;
    log_open(LOG_ERR);
    setup.backend = cpu_backend_open();
    setup.limits.values[LIMIT_DEVICE] = 64 << 20;
    bool started = limits_settle(&setup.limits, false, &failure) &&
                   endpoint_open(&options, &endpoint, &failure) && table_open(&failure);
    assert(started);
    atexit(remove_folder);
    applied_log_start(setup.limits.values[LIMIT_CREDIT_JOBS]);
    setup.control_listener = endpoint.control_listener;
    setup.job_listener = endpoint.job_listener;

    sealed_memfd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    started = ftruncate(sealed_memfd, MEMFD_BYTES) == 0 &&
              fcntl(sealed_memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0 &&
              pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0;
    assert(started);
    return 0;
}

/* The packet's size chooses what comes with it: the memfd, a descriptor of another kind, or none.
 */
static void send_packet(int control, const uint8_t *packet, size_t size) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } ancillary = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    *(int *)CMSG_DATA(&ancillary.header) = size % 4 == 1 ? STDIN_FILENO : sealed_memfd;
    struct iovec body = {(void *)packet, size};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &ancillary};
    envelope.msg_controllen = size % 4 ? sizeof ancillary : 0;
    sendmsg(control, &envelope, MSG_NOSIGNAL);
}

/* Returns whether the connection goes on. */
static bool await_response(int control) {
    int events;
    while ((events = poll(&(struct pollfd){control, POLLIN, 0}, 1, PATIENCE_MS)) < 0)
        ;
    struct control response;
    int descriptor, error = control_receive(control, &response, &descriptor);
    assert(events == 1 && (!error || error == -ECONNRESET));
    if (descriptor >= 0)
        close(descriptor);
    return !error && response.id;
}

static void remove_named_buffers(void) {
    struct peer self = {.credentials.uid = geteuid()};
    struct failure failure;
    json_t *buffers = named_report(&self), *buffer;
    size_t index;
    json_array_foreach(buffers, index, buffer) {
        const char *name = json_string_value(json_object_get(buffer, "name"));
        bool removed = named_remove(&self, name, &failure);
        assert(removed);
    }
    json_decref(buffers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct sockaddr_un address;
    int control = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    bool open = endpoint_address(&address, folder, CONTROL_SOCKET_NAME) &&
                connect(control, (struct sockaddr *)&address, sizeof address) == 0;
    assert(open);
    for (struct reader reader = reader_over(data, size);
         open && !reader.failed && !reader_at_end(&reader);) {
        const uint8_t *packet = reader.next;
        read_past(&reader, 1);
        send_packet(control, packet, (size_t)((reader.failed ? reader.end : reader.next) - packet));
        open = await_response(control);
    }
    close(control);
    remove_named_buffers();
    return 0;
}
