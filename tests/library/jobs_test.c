/* Running, submitting and collecting: order, credit, timeouts and bad arguments. */
#include <poll.h>

#include "tests/library/harness.h"

static void runs_each_kind(void **state) {
    (void)state;
    float reals[] = {1.5F, -2, 65504};
    uint16_t halves[3];
    assert_ok(gpujob_convert(connection, gpujob_plain(halves, GPUJOB_F16, 3),
                             gpujob_plain(reals, GPUJOB_F32, 3)));
    assert_memory_equal(halves, ((uint16_t[]){0x3e00, 0xc000, 0x7bff}), sizeof halves);

    int64_t values[3], index[] = {2, 2, 0};
    assert_ok(gpujob_fill(connection, longs(values, 3), gpujob_real(7)));
    assert_ok(gpujob_atomic(connection, GPUJOB_ADD, longs(values, 3), longs(index, 3),
                            gpujob_integer(-1)));
    assert_memory_equal(values, ((int64_t[]){6, 7, 5}), sizeof values);
    assert_int_equal(sum_of(longs(values, 3)), 18);
    assert_int_equal(sum_of(longs(NULL, 0)), 0);
}

static void reduces_pairs_of_mixed_types(void **state) {
    (void)state;
    const uint8_t a[] = {200, 100};
    const int16_t b[] = {-300, 2};
    gpujob_type type = gpujob_result_type(GPUJOB_DOT, gpujob_joint_type(GPUJOB_U8, GPUJOB_I16));
    assert_int_equal(type, GPUJOB_I64);
    int64_t dot = 0;
    gpujob_job job =
        gpujob_prepare_reduce_pairs(GPUJOB_DOT, gpujob_plain(&dot, type, 1),
                                    gpujob_plain(a, GPUJOB_U8, 2), gpujob_plain(b, GPUJOB_I16, 2));
    assert_status(gpujob_run(connection, &job, NULL), GPUJOB_OK);
    assert_int_equal(dot, -59800);
}

static void reports_offenders_and_leaves_the_output(void **state) {
    (void)state;
    int64_t values[] = {1, 300, 400};
    uint8_t bytes[3] = {9, 9, 9};
    assert_status(gpujob_convert(connection, gpujob_plain(bytes, GPUJOB_U8, 3), longs(values, 3)),
                  GPUJOB_DOES_NOT_FIT);
    assert_int_equal(gpujob_error()->bad_count, 2);
    assert_int_equal(gpujob_error()->first_bad_index, 1);
    assert_int_equal(gpujob_error()->first_bad_bits, 300);
    assert_int_equal(bytes[0], 9);
}

static void assert_invalid(gpujob_job job, const char *cause) {
    assert_status(gpujob_run(connection, &job, NULL), GPUJOB_INVALID);
    assert_int_equal(gpujob_error()->effect, GPUJOB_DID_NOT_RUN);
    assert_message_has(cause);
}

static void refuses_bad_arguments(void **state) {
    (void)state;
    int64_t values[4] = {0};
    gpujob_buffer *own, *foreign;
    gpujob *other = connect_with((gpujob_options){0});
    assert_ok(gpujob_device_buffer(connection, 15, &own));
    assert_ok(gpujob_device_buffer(other, 8, &foreign));
    assert_invalid(fill_job(long_slice(own, 2), 1, 0), "out of range");
    assert_invalid(fill_job(long_slice(foreign, 1), 1, 0), "this connection");
    assert_invalid(fill_job(long_slice(NULL, 1), 1, 0), "this connection");
    assert_invalid(fill_job(longs(NULL, 1), 1, 0), "null pointer");
    assert_invalid(fill_job(longs(values, UINT64_MAX), 1, 0), "out of range");
    assert_invalid(fill_job(gpujob_plain(values, 256 + GPUJOB_I64, 1), 1, 0), "unknown type");
    assert_invalid(gpujob_prepare_convert(longs(values + 1, 3), longs(values, 3)), "overlaps");
    gpujob_job job = fill_job(longs(values, 1), 1, 0);
    job.flags = 1ULL << 32;
    assert_invalid(job, "flag skip_nan");
    gpujob_buffer_free(own);
    gpujob_buffer_free(foreign);
    gpujob_close(other);
}

static void gives_one_result_for_each_job_past_its_credit(void **state) {
    (void)state;
    enum { JOBS = 20000, INVALID_JOB = 77 };
    int64_t *outputs = calloc(JOBS, sizeof *outputs);
    gpujob_job *jobs = calloc(JOBS, sizeof *jobs);
    gpujob_result *results = calloc(JOBS, sizeof *results);
    for (int i = 0; i < JOBS; i++)
        jobs[i] = fill_job(longs(&outputs[i], 1), i, (uint64_t)i);
    jobs[INVALID_JOB].kind = 0;
    size_t submitted;
    assert_ok(gpujob_submit(connection, jobs, JOBS, PATIENCE_MS, &submitted));
    assert_int_equal(submitted, JOBS);
    collect_by_tag(results, JOBS);
    for (int i = 0; i < JOBS; i++) {
        assert_status(results[i].status, i == INVALID_JOB ? GPUJOB_INVALID : GPUJOB_OK);
        assert_int_equal(outputs[i], i == INVALID_JOB ? 0 : i);
    }
    assert_status(gpujob_wait(connection, results, 1, 0, &submitted), GPUJOB_WOULD_BLOCK);
    free(outputs);
    free(jobs);
    free(results);
}

static void stops_short_when_out_of_credit(void **state) {
    (void)state;
    int64_t outputs[6];
    gpujob_job jobs[6];
    gpujob_result results[6];
    for (int i = 0; i < 6; i++)
        jobs[i] = fill_job(longs(&outputs[i], 1), i, (uint64_t)i);
    size_t submitted;
    daemon_pause();
    assert_status(gpujob_submit(connection, jobs, 6, 0, &submitted), GPUJOB_WOULD_BLOCK);
    assert_int_equal(submitted, 4);
    assert_status(gpujob_submit(connection, jobs + 4, 2, BRIEFLY_MS, &submitted), GPUJOB_TIMED_OUT);
    assert_int_equal(submitted, 0);

    jobs[4].timeout_us = 1000;
    submit(jobs[4]);
    assert_status(collect().status, GPUJOB_TIMED_OUT);
    daemon_resume();
    jobs[4].timeout_us = 0;
    assert_ok(gpujob_submit(connection, jobs + 4, 2, PATIENCE_MS, NULL));
    collect_by_tag(results, 6);
    assert_memory_equal(outputs, ((int64_t[]){0, 1, 2, 3, 4, 5}), sizeof outputs);
}

static void keeps_to_byte_credit_and_message_size(void **state) {
    (void)state;
    enum { JOBS = 40, COUNT = 30000 };
    int64_t *values = counting(COUNT), sums[JOBS];
    gpujob_result results[JOBS];
    for (int i = 0; i < JOBS; i++) {
        gpujob_job job =
            gpujob_prepare_reduce(GPUJOB_SUM, longs(&sums[i], 1), longs(values, COUNT));
        job.tag = (uint64_t)i;
        submit(job);
    }
    collect_by_tag(results, JOBS);
    for (int i = 0; i < JOBS; i++) {
        assert_ok(results[i].status);
        assert_int_equal(sums[i], COUNT * (COUNT - 1) / 2);
    }
    free(values);
}

static void orders_jobs_on_plain_memory(void **state) {
    (void)state;
    enum { LARGE = 300000, INCREMENTS = 50 };
    int64_t *values = counting(LARGE), sum;
    submit(fill_job(longs(values, 2), 100, 0));
    for (int i = 0; i < INCREMENTS; i++)
        submit(increment_job(longs(values + 1, 1), 0));
    submit(gpujob_prepare_reduce(GPUJOB_SUM, longs(&sum, 1), longs(values, LARGE)));
    for (int i = 0; i < INCREMENTS + 2; i++)
        assert_ok(collect().status);
    assert_int_equal(sum, (int64_t)LARGE * (LARGE - 1) / 2 - 1 + 200 + INCREMENTS);
    free(values);
}

/* The failure is the daemon's, or with `invalid` the library's own. */
static void check_failed_write(gpujob_array bytes, bool invalid) {
    int64_t sum;
    gpujob_job failing = fill_job(bytes, 1000, 0);
    failing.ddof = invalid;
    gpujob_job reading = gpujob_prepare_reduce(GPUJOB_SUM, longs(&sum, 1), bytes);
    submit(failing);
    assert_status(gpujob_run(connection, &reading, NULL), GPUJOB_INPUT_FAILED);
    assert_status(collect().status, invalid ? GPUJOB_INVALID : GPUJOB_DOES_NOT_FIT);
    assert_ok(gpujob_run(connection, &reading, NULL));

    submit(failing);
    assert_ok(gpujob_fill(connection, bytes, gpujob_integer(1)));
    assert_int_equal(sum_of(bytes), bytes.count);
    assert_int_not_equal(collect().status, GPUJOB_OK);
}

static void fails_a_reader_until_the_failure_is_known(void **state) {
    (void)state;
    enum { LARGE = 3 << 20 };
    uint8_t *plain = calloc(LARGE, 1);
    gpujob_buffer *device;
    assert_ok(gpujob_device_buffer(connection, 8, &device));
    for (int invalid = 0; invalid < 2; invalid++) {
        check_failed_write(gpujob_plain(plain, GPUJOB_U8, 8), invalid);
        check_failed_write(gpujob_plain(plain, GPUJOB_U8, LARGE), invalid);
        check_failed_write(gpujob_slice(device, GPUJOB_U8, 0, 8), invalid);
    }
    gpujob_buffer_free(device);
    free(plain);
}

static void check_overwriting_by_halves(gpujob_array bytes, gpujob_array low, gpujob_array high) {
    int64_t sum;
    submit(fill_job(bytes, 1000, 0));
    assert_ok(gpujob_fill(connection, low, gpujob_integer(1)));
    assert_int_equal(sum_of(low), 4);
    assert_status(gpujob_reduce(connection, GPUJOB_SUM, longs(&sum, 1), bytes),
                  GPUJOB_INPUT_FAILED);
    assert_ok(gpujob_fill(connection, high, gpujob_integer(2)));
    assert_int_equal(sum_of(bytes), 12);
    assert_status(collect().status, GPUJOB_DOES_NOT_FIT);
}

static void reads_a_failed_output_that_was_overwritten_by_halves(void **state) {
    (void)state;
    uint8_t plain[8];
    gpujob_buffer *device;
    assert_ok(gpujob_device_buffer(connection, 8, &device));
    check_overwriting_by_halves(gpujob_plain(plain, GPUJOB_U8, 8),
                                gpujob_plain(plain, GPUJOB_U8, 4),
                                gpujob_plain(plain + 4, GPUJOB_U8, 4));
    check_overwriting_by_halves(gpujob_slice(device, GPUJOB_U8, 0, 8),
                                gpujob_slice(device, GPUJOB_U8, 0, 4),
                                gpujob_slice(device, GPUJOB_U8, 4, 4));
    gpujob_buffer_free(device);
}

/* Every other output is overwritten, often by a job that is sent before the failure is back. */
static void remembers_any_number_of_unseen_failures(void **state) {
    (void)state;
    enum { OUTPUTS = 1000 };
    static gpujob_job jobs[3 * OUTPUTS];
    static gpujob_result results[3 * OUTPUTS];
    static int64_t sums[OUTPUTS];
    gpujob_buffer *device;
    assert_ok(gpujob_device_buffer(connection, OUTPUTS + 1, &device));
    for (uint64_t i = 0; i < OUTPUTS; i++) {
        gpujob_array output = gpujob_slice(device, GPUJOB_U8, i, 1);
        jobs[2 * i] = fill_job(output, 1000, 2 * i);
        jobs[2 * i + 1] =
            fill_job(i % 2 ? output : gpujob_slice(device, GPUJOB_U8, OUTPUTS, 1), 1, 2 * i + 1);
        jobs[2 * OUTPUTS + i] = gpujob_prepare_reduce(GPUJOB_SUM, longs(&sums[i], 1), output);
        jobs[2 * OUTPUTS + i].tag = 2 * OUTPUTS + i;
    }
    assert_ok(gpujob_submit(connection, jobs, 3 * OUTPUTS, PATIENCE_MS, NULL));
    collect_by_tag(results, 3 * OUTPUTS);
    for (int i = 0; i < OUTPUTS; i++)
        assert_status(results[2 * OUTPUTS + i].status, i % 2 ? GPUJOB_OK : GPUJOB_INPUT_FAILED);
    gpujob_buffer_free(device);
}

/* Marks the view's elements in a cube of 6 x 6 x 6. */
static gpujob_view random_view(int64_t *cube, bool *marks, int64_t *shape, int64_t *strides,
                               unsigned *seed) {
    int64_t first = 0;
    for (int axis = 0, unit = 1, turn = rand_r(seed) % 3; axis < 3; axis++, unit *= 6) {
        int step = 1 + rand_r(seed) % 3, start = rand_r(seed) % 2, at = (axis + turn) % 3;
        int sign = rand_r(seed) % 4 ? 1 : -1;
        shape[at] = rand_r(seed) % 4 ? (5 - start) / step + 1 : rand_r(seed) % 3;
        strides[at] = sign * step * unit * (int)sizeof *cube;
        first += (sign > 0 ? start : 5 - start) * unit;
    }
    for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; i++)
        marks[first + (i % shape[0] * strides[0] + i / shape[0] % shape[1] * strides[1] +
                       i / shape[0] / shape[1] * strides[2]) /
                          (int)sizeof *cube] = true;
    return (gpujob_view){longs(cube + first, 0), 3, shape, strides, false};
}

static void a_failed_view_holds_for_exactly_its_elements(void **state) {
    (void)state;
    enum { ELEMENTS = 216 };
    int64_t cube[ELEMENTS] = {0}, shape[3], strides[3], sum;
    unsigned seed = 1;
    for (uint64_t tag = 0; tag < 300; tag++) {
        bool marks[ELEMENTS] = {0}, any = false;
        gpujob_view view = random_view(cube, marks, shape, strides, &seed);
        assert_ok(gpujob_note_write(connection, &view, GPUJOB_DOES_NOT_FIT, tag));
        for (int i = 0; i < ELEMENTS; i++) {
            assert_status(
                gpujob_check_read(connection, &(gpujob_view){.array = longs(cube + i, 1)}),
                marks[i] ? GPUJOB_INPUT_FAILED : GPUJOB_OK);
            any |= marks[i];
        }
        gpujob_status expected = any ? GPUJOB_INPUT_FAILED : GPUJOB_OK;
        assert_status(gpujob_check_read(connection, &view), expected);
        assert_status(gpujob_reduce(connection, GPUJOB_SUM, longs(&sum, 1), longs(cube, ELEMENTS)),
                      expected);
        assert_ok(tag % 2 ? gpujob_acknowledge(connection, tag)
                          : gpujob_note_write(connection, &view, GPUJOB_OK, 0));
        assert_ok(gpujob_check_read(connection, &(gpujob_view){.array = longs(cube, ELEMENTS)}));
    }
}

static void never_writes_after_a_timeout(void **state) {
    (void)state;
    enum { LARGE = 1 << 20 };
    int64_t *values = counting(LARGE);
    reconnect_with((gpujob_options){.timeout_ms = 1000});
    assert_int_equal(sum_of(longs(values, LARGE)), (int64_t)LARGE * (LARGE - 1) / 2);
    daemon_pause();
    for (uint64_t count = 1; count <= LARGE; count *= LARGE) {
        assert_status(gpujob_fill(connection, longs(values, count), gpujob_integer(-1)),
                      GPUJOB_TIMED_OUT);
        assert_int_equal(gpujob_error()->effect, GPUJOB_DID_NOT_RUN);
    }
    daemon_resume();
    assert_int_equal(sum_of(longs(values, LARGE)), (int64_t)LARGE * (LARGE - 1) / 2);
    gpujob_result result;
    size_t collected;
    assert_status(gpujob_wait(connection, &result, 1, BRIEFLY_MS, &collected), GPUJOB_TIMED_OUT);
    assert_int_equal(values[0], 0);
    free(values);
}

/* The second fill waits behind the first, so it is cancelled, which the caller already knows. */
static void a_timed_out_job_fails_no_reader(void **state) {
    (void)state;
    enum { COUNT = 4 << 20 };
    gpujob_buffer *device;
    int64_t sum = 0;
    gpujob_result results[2];
    reconnect_with((gpujob_options){.timeout_ms = 1000});
    assert_ok(gpujob_device_buffer(connection, COUNT * sizeof(int64_t), &device));
    daemon_pause();
    submit(fill_job(long_slice(device, COUNT), 1, 1));
    assert_status(gpujob_fill(connection, long_slice(device, COUNT), gpujob_integer(1)),
                  GPUJOB_TIMED_OUT);
    assert_int_equal(gpujob_error()->effect, GPUJOB_MAY_HAVE_RUN);
    submit(gpujob_prepare_reduce(GPUJOB_SUM, longs(&sum, 1), long_slice(device, COUNT)));
    daemon_resume();
    collect_by_tag(results, 2);
    assert_ok(results[0].status);
    assert_int_equal(sum, COUNT);
    gpujob_buffer_free(device);
}

static bool is_readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1;
}

/* The connection itself would wait for ever. */
static void a_deadline_holds_while_the_daemon_is_stopped(void **state) {
    (void)state;
    gpujob_buffer *device;
    gpujob_result result;
    size_t collected;
    int64_t *values = counting(CHUNKED_COUNT);
    reconnect_with((gpujob_options){.timeout_ms = GPUJOB_FOREVER});
    assert_ok(gpujob_device_buffer(connection, 8, &device));
    assert_true(sums_right(CHUNKED_COUNT));
    daemon_pause();
    gpujob_array outputs[] = {longs(values, 1), longs(values, CHUNKED_COUNT),
                              long_slice(device, 1)};
    for (int i = 0; i < 3; i++) {
        gpujob_job job = fill_job(outputs[i], -1, 0);
        job.timeout_us = BRIEFLY_MS * 1000ULL;
        assert_status(gpujob_run(connection, &job, &result), GPUJOB_TIMED_OUT);
        assert_int_equal(result.effect, i < 2 ? GPUJOB_DID_NOT_RUN : GPUJOB_MAY_HAVE_RUN);
        submit(job);
        assert_status(collect().status, GPUJOB_TIMED_OUT);
        submit(job);
        do
            assert_true(is_readable(gpujob_descriptor(connection), PATIENCE_MS));
        while (gpujob_wait(connection, &result, 1, 0, &collected));
        assert_status(result.status, GPUJOB_TIMED_OUT);
    }
    daemon_resume();
    assert_int_equal(sum_of(longs(values, 2)), 1);
    gpujob_buffer_free(device);
    free(values);
}

/* The runs between use the socket, and so take its signal and some of the replies. */
static void descriptor_misses_no_result(void **state) {
    (void)state;
    int descriptor = gpujob_descriptor(connection);
    int64_t output = 0;
    gpujob_result result;
    size_t collected;
    for (int round = 1; round <= 300; round++) {
        submit(fill_job(longs(&output, 1), round, 0));
        if (round % 3 == 0)
            assert_int_equal(sum_of(longs(&output, 1)), round);
        do
            assert_true(is_readable(descriptor, PATIENCE_MS));
        while (gpujob_wait(connection, &result, 1, 0, &collected));
        assert_int_equal(output, round);
    }
    submit(fill_job(longs(&output, 1), 0, 0));
    assert_int_equal(sum_of(longs(&output, 1)), 0);
    assert_true(is_readable(descriptor, 0) && is_readable(descriptor, 0));
    assert_ok(collect().status);
    assert_status(gpujob_wait(connection, &result, 1, 0, &collected), GPUJOB_WOULD_BLOCK);
    assert_false(is_readable(descriptor, 0));
}

static void cancels_by_tag(void **state) {
    (void)state;
    enum { COUNT = 8 << 20 };
    gpujob_buffer *device;
    gpujob_result results[4];
    assert_ok(gpujob_device_buffer(connection, COUNT * sizeof(int64_t), &device));
    daemon_pause();
    for (int i = 0; i < 4; i++)
        submit(fill_job(long_slice(device, COUNT), i, (uint64_t)i));
    assert_ok(gpujob_cancel(connection, 3));
    usleep(BRIEFLY_MS * 1000);
    daemon_resume();
    collect_by_tag(results, 4);
    assert_ok(results[2].status);
    assert_status(results[3].status, GPUJOB_CANCELLED);
    assert_int_equal(sum_of(long_slice(device, COUNT)), 2 * COUNT);
    gpujob_buffer_free(device);
}

static void close_waits_for_jobs(void **state) {
    (void)state;
    int64_t output = 0;
    submit(fill_job(longs(&output, 1), 5, 0));
    reconnect_with((gpujob_options){0});
    assert_int_equal(output, 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(runs_each_kind),
        DAEMON_TEST(reduces_pairs_of_mixed_types),
        DAEMON_TEST(reports_offenders_and_leaves_the_output),
        DAEMON_TEST(refuses_bad_arguments),
        DAEMON_TEST(gives_one_result_for_each_job_past_its_credit),
        DAEMON_TEST_WITH(stops_short_when_out_of_credit, "--credit-jobs", "4"),
        DAEMON_TEST_WITH(keeps_to_byte_credit_and_message_size, "--credit-bytes", "2M",
                         "--max-message-size", "2M"),
        DAEMON_TEST(orders_jobs_on_plain_memory),
        DAEMON_TEST(fails_a_reader_until_the_failure_is_known),
        DAEMON_TEST(reads_a_failed_output_that_was_overwritten_by_halves),
        DAEMON_TEST_WITH(remembers_any_number_of_unseen_failures, "--credit-jobs", "16"),
        DAEMON_TEST(a_failed_view_holds_for_exactly_its_elements),
        DAEMON_TEST(never_writes_after_a_timeout),
        DAEMON_TEST(a_timed_out_job_fails_no_reader),
        DAEMON_TEST(a_deadline_holds_while_the_daemon_is_stopped),
        DAEMON_TEST(descriptor_misses_no_result),
        DAEMON_TEST(cancels_by_tag),
        DAEMON_TEST(close_waits_for_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
