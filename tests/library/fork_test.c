/* What a forked child can do with its parent's connection, and what it cannot disturb. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/library/harness.h"

static void assert_exits_well(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool child_starts_afresh(gpujob_buffer *named, gpujob_buffer *device) {
    gpujob_result result;
    size_t collected;
    gpujob_job increment = increment_job(long_slice(named, 1), 0);
    bool well =
        gpujob_run(connection, &increment, NULL) == GPUJOB_OK && sums_right(CHUNKED_COUNT) &&
        gpujob_wait(connection, &result, 1, 0, &collected) == GPUJOB_WOULD_BLOCK &&
        gpujob_fill(connection, long_slice(device, 1), gpujob_integer(1)) == GPUJOB_BUFFER_LOST;
    gpujob_buffer_free(device);
    gpujob_close(connection);
    return well;
}

static void a_child_connects_afresh(void **state) {
    (void)state;
    gpujob_buffer *named = named_longs("counter", 1), *device;
    assert_ok(gpujob_device_buffer(connection, 8, &device));
    assert_true(sums_right(CHUNKED_COUNT));
    daemon_pause();
    submit(fill_job(long_slice(device, 1), 42, 0));
    pid_t child = fork();
    if (!child)
        _exit(!child_starts_afresh(named, device));
    daemon_resume();
    assert_exits_well(child);
    assert_ok(collect().status);
    assert_int_equal(sum_of(long_slice(device, 1)), 42);
    assert_int_equal(sum_of(long_slice(named, 1)), 1);
    gpujob_buffer_free(named);
    gpujob_buffer_free(device);
}

static void check_unshared(uint64_t bytes) {
    gpujob_buffer *host;
    int go[2];
    assert_int_equal(pipe(go), 0);
    assert_ok(gpujob_host_buffer(connection, bytes, &host));
    int64_t *values = gpujob_buffer_data(host);
    values[0] = values[1] = 1;
    pid_t child = fork();
    if (!child) {
        close(go[1]);
        bool well = read(go[0], &(char){0}, 1) == 0 && values[1] == 1 && values[0] == 1 &&
                    !gpujob_fill(connection, longs(values, 2), gpujob_integer(3)) && values[1] == 3;
        _exit(!well);
    }
    values[0] = 2;
    close(go[0]);
    close(go[1]);
    assert_exits_well(child);
    assert_int_equal(sum_of(longs(values, 2)), 3);
    gpujob_buffer_free(host);
}

static void a_child_has_its_own_host_memory(void **state) {
    (void)state;
    check_unshared(1 << 20);
    check_unshared((256 << 20) + 1);
}

static void each_child_sees_host_memory_as_it_was_at_its_fork(void **state) {
    (void)state;
    enum { CHILDREN = 3, COUNT = 40000 };
    gpujob_buffer *host;
    pid_t children[CHILDREN];
    int go[2];
    assert_int_equal(pipe(go), 0);
    assert_ok(gpujob_host_buffer(connection, COUNT * sizeof(int64_t), &host));
    int64_t *values = gpujob_buffer_data(host);
    values[0] = 7;
    for (int i = 0; i < CHILDREN; i++) {
        assert_ok(gpujob_fill(connection, longs(values + COUNT / 2, COUNT / 2), gpujob_integer(i)));
        if (!(children[i] = fork())) {
            close(go[1]);
            bool well = read(go[0], &(char){0}, 1) == 0 && values[0]++ == 7;
            _exit(!well || values[COUNT / 2] != i || values[COUNT - 1] != i);
        }
    }
    close(go[0]);
    close(go[1]);
    for (int i = 0; i < CHILDREN; i++)
        assert_exits_well(children[i]);
    gpujob_buffer_free(host);
}

static int count_sockets_to_daemon(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        struct sockaddr_un peer = {0};
        count += !getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) &&
                 strstr(peer.sun_path, endpoint);
    }
    return count;
}

/* Each would hold a descriptor in the daemon after the parent has gone. */
static void a_child_keeps_no_socket_of_its_parent(void **state) {
    (void)state;
    gpujob *unused = connect_with((gpujob_options){0});
    for (int waited = 0; count_sockets_to_daemon() < 4 && waited < PATIENCE_MS; waited++)
        usleep(1000);
    assert_int_equal(count_sockets_to_daemon(), 4);
    pid_t child = fork();
    if (!child)
        _exit(count_sockets_to_daemon() || !sums_right(10));
    assert_exits_well(child);
    assert_true(sums_right(10));
    gpujob_close(unused);
}

/* The daemon has room for one connection, which the child must not keep. */
static void a_child_lets_go_of_the_connection(void **state) {
    (void)state;
    pid_t child = fork();
    if (!child)
        _exit(pause());
    reconnect_with((gpujob_options){0});
    assert_true(sums_right(10));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void *keep_busy(void *stop) {
    for (int round = 0; !*(atomic_bool *)stop; round++)
        if (!sums_right(round % 20 ? 10 : CHUNKED_COUNT))
            return FAULT;
    return NULL;
}

static void forks_while_another_thread_works(void **state) {
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip(); /* the sanitizer's allocator may be locked in the child */
#endif
    atomic_bool stop = false;
    pthread_t worker;
    pthread_create(&worker, NULL, keep_busy, &stop);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (!child)
            _exit(!sums_right(10));
        assert_exits_well(child);
    }
    stop = true;
    join_well(worker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(a_child_connects_afresh),
        DAEMON_TEST(a_child_has_its_own_host_memory),
        DAEMON_TEST(each_child_sees_host_memory_as_it_was_at_its_fork),
        DAEMON_TEST(a_child_keeps_no_socket_of_its_parent),
        DAEMON_TEST_WITH(a_child_lets_go_of_the_connection, "--max-connections", "1"),
        DAEMON_TEST(forks_while_another_thread_works),
    };
#ifdef __SANITIZE_THREAD__
    cmocka_set_skip_filter("*"); /* it cannot start threads in the child of a threaded process */
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
