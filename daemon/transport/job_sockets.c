#include "daemon/transport/job_sockets.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <utarray.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/peer.h"

/* Beyond the limits on connections, since a job socket may close a moment after its connection. */
enum { SPARE_SOCKETS = 16 };

/* What is known of one descriptor number. Only ZeroMQ's thread changes it. */
struct socket_record {
    struct user *user;    /* NULL while it is closed */
    uint64_t serial;      /* of the connection */
    uint64_t settled_at;  /* the count of drains by which the last connection's messages are gone */
    struct frames frames; /* `arriving` counts as the user's inline memory */
};

static struct {
    pthread_mutex_t lock;
    atomic_int listener;
    UT_array records; /* by descriptor; one by one, they would pin ZeroMQ's freed pages */
    uint64_t open, last_serial;
    struct cut_message *_Atomic cuts;
    void *_Atomic real_accept4, *_Atomic real_close;
    _Atomic uint64_t drains, all_settled_at;
} sockets = {PTHREAD_MUTEX_INITIALIZER, .listener = -1,
             .records.icd.sz = sizeof(struct socket_record)};

static _Thread_local bool on_zeromq_thread;

/* The C library's function of this name, which is kept in `*found`. */
static void *real_function(void *_Atomic *found, const char *name) {
    if (!atomic_load(found))
        *found = dlsym(RTLD_NEXT, name);
    return atomic_load(found);
}

#define REAL(name) ((__typeof__(name) *)real_function(&sockets.real_##name, #name))

static struct socket_record *record_of(int descriptor) {
    return utarray_eltptr(&sockets.records, (unsigned)descriptor);
}

static bool has_room(const struct user *user, uint64_t spare, struct failure *failure) {
    bool full = sockets.open >= limits.values[LIMIT_CONNECTIONS] + spare;
    enum limit limit = full ? LIMIT_CONNECTIONS : LIMIT_USER_CONNECTIONS;
    return (!full && user->job_sockets < limits.values[limit] + spare) ||
           fail(failure, STATUS_LIMIT,
                "the daemon's --%s is %" PRIu64 ", and more job sockets than that are open; "
                "close those whose connection has ended, or raise the limit",
                limit_option(limit), limits.values[limit]);
}

static void warn(const struct user *user, const struct failure *failure) {
    log_message(LOG_WARNING, "closed a job socket of user %u: %s", user->uid, failure->message);
}

static bool admit(int descriptor) {
    struct ucred peer;
    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    struct user *user = user_of(peer.uid);
    struct failure failure;
    if (!has_room(user, SPARE_SOCKETS, &failure)) {
        warn(user, &failure);
        return false;
    }
    pthread_mutex_lock(&sockets.lock);
    if (!record_of(descriptor))
        utarray_resize(&sockets.records, (unsigned)descriptor + 1);
    struct socket_record *record = record_of(descriptor);
    record->user = user;
    record->serial = ++sockets.last_serial;
    record->frames = (struct frames){0};
    user->job_sockets++;
    sockets.open++;
    pthread_mutex_unlock(&sockets.lock);
    return true;
}

/* ZeroMQ passes over a connection that was aborted, and no other failure but a few. */
int accept4(int listener, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    int descriptor = REAL(accept4)(listener, address, size, flags);
    if (listener != sockets.listener)
        return descriptor;
    on_zeromq_thread = true;
    if (descriptor >= 0 && admit(descriptor))
        return descriptor;
    close_descriptor(&descriptor);
    errno = ECONNABORTED;
    return -1;
}

/* A message that is only somewhat too long gets through, for intake to explain. One that is cut off
 * must have shown its token first, so that its client can be told. */
static bool may_arrive(const struct socket_record *record, struct failure *failure) {
    uint64_t arriving = record->frames.arriving;
    if (!record->frames.head.is_complete)
        return true;
    if (arriving > inline_memory_slack())
        return fail(failure, STATUS_LIMIT, "a message is far past the daemon's --%s",
                    limit_option(LIMIT_MESSAGE));
    return inline_memory_check(record->user, arriving, failure);
}

static void report_cut(const struct socket_record *record, const struct failure *failure) {
    struct cut_message *cut = must_have(malloc(sizeof *cut));
    *cut = (struct cut_message){record->frames.head, *failure, sockets.cuts};
    while (!atomic_compare_exchange_weak(&sockets.cuts, &cut->next, cut))
        continue;
    loop_wake();
}

ssize_t recv(int descriptor, void *data, size_t capacity, int flags) {
    ssize_t size = recvfrom(descriptor, data, capacity, flags, NULL, NULL);
    struct socket_record *record = size > 0 && on_zeromq_thread ? record_of(descriptor) : NULL;
    if (!record || !record->user)
        return size;
    uint64_t before = record->frames.arriving;
    struct failure failure;
    bool sound = frames_follow(&record->frames, data, (size_t)size, &failure);
    if (record->frames.arriving != before)
        inline_memory_add(record->user, (int64_t)(record->frames.arriving - before));
    if (sound && may_arrive(record, &failure))
        return size;
    warn(record->user, &failure);
    report_cut(record, &failure);
    errno = ECONNRESET;
    return -1;
}

static void note_closing(int descriptor) {
    struct socket_record *record = on_zeromq_thread ? record_of(descriptor) : NULL;
    if (record && record->user) {
        inline_memory_add(record->user, -(int64_t)record->frames.arriving);
        pthread_mutex_lock(&sockets.lock);
        record->user->job_sockets--;
        sockets.open--;
        record->user = NULL;
        record->settled_at = sockets.drains + 2; /* the next one may have begun already */
        sockets.all_settled_at = record->settled_at;
        pthread_mutex_unlock(&sockets.lock);
    }
}

/* Uninstrumented, this ends in a jump, so ThreadSanitizer still sees which library called it. */
__attribute__((no_sanitize("thread"))) int close(int descriptor) {
    note_closing(descriptor);
    return REAL(close)(descriptor);
}

void job_sockets_start(int listener) { sockets.listener = listener; }

void job_sockets_stop(void) {
    utarray_done(&sockets.records);
    sockets.records.i = 0;
    sockets.records.d = NULL;
    while (sockets.cuts)
        free(job_sockets_take_cut());
    sockets.listener = -1;
}

bool job_sockets_check_room(struct user *user, struct failure *failure) {
    pthread_mutex_lock(&sockets.lock);
    bool room = has_room(user, SPARE_SOCKETS / 2, failure);
    pthread_mutex_unlock(&sockets.lock);
    return room;
}

struct cut_message *job_sockets_take_cut(void) {
    struct cut_message *cut = sockets.cuts;
    while (cut && !atomic_compare_exchange_weak(&sockets.cuts, &cut, cut->next))
        continue;
    return cut;
}

void job_sockets_note_drained(void) { sockets.drains++; }

bool job_sockets_need_drain(void) { return sockets.drains < sockets.all_settled_at; }

struct job_socket job_socket_find(int descriptor) {
    pthread_mutex_lock(&sockets.lock);
    const struct socket_record *record = record_of(descriptor);
    bool certain = record && record->user && sockets.drains >= record->settled_at;
    struct job_socket socket = {descriptor, certain ? record->serial : 0};
    pthread_mutex_unlock(&sockets.lock);
    return socket;
}

void job_socket_end(struct job_socket socket) {
    pthread_mutex_lock(&sockets.lock);
    const struct socket_record *record = record_of(socket.descriptor);
    if (record && record->user && record->serial == socket.serial)
        shutdown(socket.descriptor, SHUT_RDWR);
    pthread_mutex_unlock(&sockets.lock);
}
