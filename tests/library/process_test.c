/* The library inside a real program: threads, signals and a limit on descriptors. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "tests/library/harness.h"

enum { THREADS = 6, ROUNDS = 300 };

static int64_t shared_counter;

static void *run_and_submit(void *outputs) {
    for (int round = 0; round < ROUNDS; round++) {
        gpujob_job own = increment_job(longs(&shared_counter, 1), 0);
        gpujob_job queued = fill_job(longs((int64_t *)outputs + round, 1), round, 1);
        gpujob_buffer *buffer = NULL;
        if (gpujob_run(connection, &own, NULL) ||
            gpujob_submit(connection, &queued, 1, PATIENCE_MS, NULL) ||
            !sums_right(round % 100 ? round + 1 : CHUNKED_COUNT) ||
            (round % 50 == 0 && gpujob_device_buffer(connection, 8, &buffer)))
            return FAULT;
        gpujob_buffer_free(buffer);
    }
    return NULL;
}

static void threads_share_a_connection(void **state) {
    (void)state;
    static int64_t outputs[THREADS][ROUNDS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_and_submit, outputs[i]);
    for (int i = 0; i < THREADS * ROUNDS; i++) {
        gpujob_result result = collect();
        assert_true(result.status == GPUJOB_OK && result.tag == 1);
    }
    for (int i = 0; i < THREADS; i++) {
        join_well(threads[i]);
        assert_int_equal(outputs[i][ROUNDS - 1], ROUNDS - 1);
    }
    assert_int_equal(shared_counter, THREADS * ROUNDS);
}

static void *wait_for_one(void *unused) {
    gpujob_result result;
    size_t collected;
    return gpujob_wait(connection, &result, 1, PATIENCE_MS, &collected) ? FAULT : unused;
}

static void a_waiting_thread_holds_up_no_other(void **state) {
    (void)state;
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_for_one, NULL);
    for (int count = 1; count < ROUNDS; count++)
        assert_true(sums_right(count));
    submit((gpujob_job){0}); /* a result that never passes through the socket */
    join_well(waiter);
}

static atomic_int signals;
static void count_signal(int number) { signals += number == SIGALRM; }
static bool was_signalled(void *context) { return (void)context, signals > 0; }

static void set_alarms(long period_us) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, period_us}, {0, period_us}}, NULL);
}

static void carries_on_through_signals(void **state) {
    (void)state;
    set_alarms(200);
    reconnect_with((gpujob_options){0});
    for (int round = 0; round < ROUNDS; round++)
        assert_true(sums_right(round % 50 ? round + 1 : CHUNKED_COUNT));
    set_alarms(0);
    assert_true(signals > 0);
}

static void a_signal_can_end_a_wait(void **state) {
    (void)state;
    int64_t *values = counting(CHUNKED_COUNT);
    signals = 0;
    reconnect_with((gpujob_options){.interrupted = was_signalled});
    assert_true(sums_right(CHUNKED_COUNT));
    daemon_pause();
    set_alarms(BRIEFLY_MS * 1000);
    assert_status(gpujob_fill(connection, longs(values, 1), gpujob_integer(5)), GPUJOB_SIGNALLED);
    assert_status(gpujob_fill(connection, longs(values, CHUNKED_COUNT), gpujob_integer(5)),
                  GPUJOB_SIGNALLED);
    set_alarms(0);
    signals = 0;
    daemon_resume();
    assert_true(sums_right(CHUNKED_COUNT));
    assert_int_equal(values[0], 0);
    free(values);
}

/* With the signal blocked here, it stays pending unless one of the library's threads takes it. */
static void its_threads_take_no_signal(void **state) {
    (void)state;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    signals = 0;
    set_alarms(200);
    assert_true(sums_right(CHUNKED_COUNT));
    set_alarms(0);
    assert_int_equal(signals, 0);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
}

static void survives_running_out_of_descriptors(void **state) {
    (void)state;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int lowest_free = open("/dev/null", O_RDONLY);
    close(lowest_free);
    gpujob *another = NULL;
    for (rlim_t room = 0; !another; room++) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + room, usual.rlim_max});
        gpujob_status status = gpujob_connect(&another, &(gpujob_options){.endpoint = endpoint});
        setrlimit(RLIMIT_NOFILE, &usual);
        assert_in_range(room, another != NULL, 100);
        if (status)
            assert_message_has("ulimit -n");
    }
    gpujob_close(another);
}

static void leaves_nothing_behind(void **state) {
    (void)state;
    gpujob_close(connection);
    connection = NULL;
    int descriptors = count_own("fd");
    reconnect_with((gpujob_options){0});
    assert_true(gpujob_descriptor(connection) >= 0 && sums_right(CHUNKED_COUNT));
    gpujob_close(connection);
    connection = NULL;
    assert_int_equal(count_own("fd"), descriptors);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(threads_share_a_connection), DAEMON_TEST(a_waiting_thread_holds_up_no_other),
        DAEMON_TEST(carries_on_through_signals), DAEMON_TEST(a_signal_can_end_a_wait),
        DAEMON_TEST(its_threads_take_no_signal), DAEMON_TEST(survives_running_out_of_descriptors),
        DAEMON_TEST(leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
