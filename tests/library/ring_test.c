/* When a connection moves to a ring, and what must hold there. */
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/library/harness.h"

enum { BUSY_CALLS = 200, TOO_LARGE_FOR_A_RING = 20000 };

static int rings_mapped(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strstr(line, "gpujob-ring") != NULL;
    fclose(maps);
    return count;
}

/* The daemon answers requests in order, so a ring that was asked for has come after this. */
static void await_requests(void) {
    char *report;
    assert_ok(gpujob_report(connection, &report));
    free(report);
}

static int rings_after(uint64_t option, int calls) {
    reconnect_with((gpujob_options){.ring = option});
    for (int call = 0; call < calls; call++)
        assert_true(sums_right(10));
    await_requests();
    return rings_mapped();
}

static void only_a_busy_connection_moves_by_itself(void **state) {
    (void)state;
    assert_int_equal(rings_after(GPUJOB_RING_DEFAULT, 5), 0);
    assert_int_equal(rings_after(GPUJOB_RING_DEFAULT, BUSY_CALLS), 1);
    assert_int_equal(rings_after(GPUJOB_RING_NEVER, BUSY_CALLS), 0);
    assert_int_equal(rings_after(GPUJOB_RING_ALWAYS, 0), 1);
}

static void the_option_wins_over_the_environment(void **state) {
    (void)state;
    gpujob *refused;
    setenv("GPUJOB_RING", "always", true);
    assert_int_equal(rings_after(GPUJOB_RING_DEFAULT, 0), 1);
    assert_int_equal(rings_after(GPUJOB_RING_AUTO, 0), 0);
    setenv("GPUJOB_RING", "never", true);
    assert_int_equal(rings_after(GPUJOB_RING_DEFAULT, BUSY_CALLS), 0);
    setenv("GPUJOB_RING", "yes", true);
    assert_status(gpujob_connect(&refused, &(gpujob_options){.endpoint = endpoint}),
                  GPUJOB_INVALID);
    assert_message_has("GPUJOB_RING must be auto, never or always");
    unsetenv("GPUJOB_RING");
    assert_status(gpujob_connect(&refused, &(gpujob_options){.endpoint = endpoint, .ring = 9}),
                  GPUJOB_INVALID);
}

static void a_connection_that_gets_no_ring_works_without(void **state) {
    (void)state;
    gpujob *holder = connect_with((gpujob_options){.ring = GPUJOB_RING_ALWAYS});
    assert_int_equal(rings_after(GPUJOB_RING_ALWAYS, 1), 1);
    assert_int_equal(rings_after(GPUJOB_RING_AUTO, BUSY_CALLS), 1);
    gpujob_close(holder);
    assert_int_equal(rings_mapped(), 0);
}

/* Each read must see the write just before it. Writes and reads are of both sizes, and the daemon
 * is stopped for a while, so messages go both ways in both directions, and the rings fill. */
static void order_holds_across_the_move_and_beside_the_socket(void **state) {
    (void)state;
    enum { PAIRS = 300 };
    static int64_t *written[PAIRS], *seen[PAIRS];
    gpujob_buffer *buffer;
    assert_ok(gpujob_device_buffer(connection, TOO_LARGE_FOR_A_RING * sizeof(int64_t), &buffer));
    static const uint64_t COUNTS[] = {1, 1, 5000, 1, 5000, 5000, TOO_LARGE_FOR_A_RING};
    unsigned seed = 1;
    for (int pair = 0; pair < PAIRS; pair++) {
        uint64_t writes = COUNTS[rand_r(&seed) % 7], reads = COUNTS[rand_r(&seed) % 7];
        written[pair] = counting(writes);
        seen[pair] = counting(reads);
        written[pair][0] = 1000 + pair;
        if (pair % 100 == 50) {
            sum_of(long_slice(buffer, 1)); /* which frees the credit */
            daemon_pause();
        }
        if (pair % 100 == 70)
            daemon_resume();
        submit(gpujob_prepare_convert(long_slice(buffer, writes), longs(written[pair], writes)));
        submit(gpujob_prepare_convert(longs(seen[pair], reads), long_slice(buffer, reads)));
    }
    for (int job = 0; job < 2 * PAIRS; job++)
        assert_ok(collect().status);
    for (int pair = 0; pair < PAIRS; pair++) {
        assert_int_equal(seen[pair][0], 1000 + pair);
        free(written[pair]);
        free(seen[pair]);
    }
    await_requests();
    assert_int_equal(rings_mapped(), 1);
    gpujob_buffer_free(buffer);
}

static void a_child_unmaps_the_ring(void **state) {
    (void)state;
    assert_int_equal(rings_after(GPUJOB_RING_ALWAYS, 1), 1);
    pid_t child = fork();
    if (!child)
        _exit(rings_mapped());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(sums_right(10));
}

static bool is_readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void replies_from_before_a_crash_are_read(void **state) {
    (void)state;
    int64_t value = 0;
    rings_after(GPUJOB_RING_ALWAYS, 0);
    int descriptor = gpujob_descriptor(connection);
    daemon_pause();
    submit(fill_job(longs(&value, 1), 7, 0));
    gpujob_wait(connection, &(gpujob_result){0}, 1, 0, &(size_t){0});
    assert_false(is_readable(descriptor, 0));
    daemon_resume();
    assert_true(is_readable(descriptor, PATIENCE_MS));
    daemon_kill();
    assert_int_equal(value, 0);
    assert_ok(collect().status);
    assert_int_equal(value, 7);
    daemon_start(NULL);
    gpujob_close(connect_with((gpujob_options){0})); /* waits for it to start */
    assert_true(sums_right(10));
    assert_int_equal(rings_mapped(), 1);
}

static void an_event_loop_sees_every_reply_across_the_move(void **state) {
    (void)state;
    int descriptor = gpujob_descriptor(connection);
    for (int64_t call = 0, value; call < BUSY_CALLS; call++) {
        submit(fill_job(longs(&value, 1), call, 0));
        gpujob_result result;
        for (size_t collected = 0; !collected;) {
            assert_true(is_readable(descriptor, PATIENCE_MS));
            gpujob_wait(connection, &result, 1, 0, &collected);
        }
        assert_int_equal(value, call);
    }
    await_requests();
    assert_int_equal(rings_mapped(), 1);
    gpujob_wait(connection, &(gpujob_result){0}, 1, 0, &(size_t){0});
    assert_false(is_readable(descriptor, BRIEFLY_MS));
}

/* The pauses straddle the times at which the daemon and the other threads stop spinning. */
static void *call_now_and_then(void *seed) {
    for (int call = 0; call < 500; call++) {
        usleep((unsigned)rand_r(seed) % 700);
        if (!sums_right(call % 50 ? 10 : 3000))
            return FAULT;
    }
    return NULL;
}

static void no_wake_up_is_lost(void **state) {
    (void)state;
    enum { THREADS = 3 };
    unsigned seeds[THREADS] = {1, 2, 3};
    pthread_t threads[THREADS];
    rings_after(GPUJOB_RING_ALWAYS, 0);
    assert_null(call_now_and_then(seeds));
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, call_now_and_then, &seeds[i]);
    for (int i = 0; i < THREADS; i++)
        join_well(threads[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(only_a_busy_connection_moves_by_itself),
        DAEMON_TEST(the_option_wins_over_the_environment),
        DAEMON_TEST_WITH(a_connection_that_gets_no_ring_works_without, "--max-user-rings", "1"),
        DAEMON_TEST(order_holds_across_the_move_and_beside_the_socket),
        DAEMON_TEST(a_child_unmaps_the_ring),
        DAEMON_TEST(replies_from_before_a_crash_are_read),
        DAEMON_TEST(an_event_loop_sees_every_reply_across_the_move),
        DAEMON_TEST(no_wake_up_is_lost),
    };
    unsetenv("GPUJOB_RING");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
