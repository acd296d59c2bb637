/* A private daemon on the CPU backend, and a connection to it, for each test. Pausing the daemon
 * holds jobs in flight for as long as a test likes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpujob.h"

#undef fail /* proto/ has its own */

enum { PATIENCE_MS = 30 * 1000, BRIEFLY_MS = 50 };

extern char endpoint[];
extern gpujob *connection;

/* The endpoint's folder alone. */
int make_endpoint(void **state);
int remove_endpoint(void **state);

/* `state` may hold more arguments for the daemon. */
int set_up(void **state);
int tear_down(void **state);

#define DAEMON_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define DAEMON_TEST_WITH(test, ...)                                                                \
    cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down,                              \
                                             ((char *[]){__VA_ARGS__, NULL}))

/* Returns before the daemon listens. */
void daemon_start(char *const *arguments);
void daemon_pause(void);
void daemon_resume(void);
void daemon_kill(void);

gpujob *connect_with(gpujob_options options);

/* Replaces `connection`. */
void reconnect_with(gpujob_options options);

#define assert_status(call, expected) check_status(call, expected, __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, GPUJOB_OK)
void check_status(gpujob_status status, gpujob_status expected, const char *file, int line);

void assert_message_has(const char *part);

static inline gpujob_array longs(const int64_t *values, uint64_t count) {
    return gpujob_plain(values, GPUJOB_I64, count);
}

static inline gpujob_array long_slice(gpujob_buffer *buffer, uint64_t count) {
    return gpujob_slice(buffer, GPUJOB_I64, 0, count);
}

/* 0, 1, 2 and so on; the caller frees them. */
int64_t *counting(uint64_t count);

gpujob_buffer *named_longs(const char *name, uint64_t count);
gpujob_job fill_job(gpujob_array output, int64_t value, uint64_t tag);
gpujob_job increment_job(gpujob_array target, uint64_t tag);
int64_t sum_of(gpujob_array values);

void submit(gpujob_job job);
gpujob_result collect(void);

/* Collects `count` results, whose tags must be 0 to count - 1, and files each under its tag. */
void collect_by_tag(gpujob_result *results, size_t count);

/* The entries of a folder in /proc/self. */
int count_own(const char *folder);

/* cmocka's assertions work only on the main thread, so other threads and children return verdicts.
 */

#define FAULT ((void *)"wrong")

/* The thread must return NULL. */
void join_well(pthread_t thread);

enum { CHUNKED_COUNT = 600000 };

/* Whether the sum of counting(count) comes back right. */
bool sums_right(int64_t count);
