/* Buffers and their lifetimes, and what a job in chunks asks of the daemon. */
#include <sys/mman.h>

#include "tests/library/harness.h"

static const int64_t MILLION = 1 << 20;

static void uses_host_memory_in_place(void **state) {
    (void)state;
    gpujob_buffer *host;
    assert_ok(gpujob_host_buffer(connection, MILLION * sizeof(int64_t), &host));
    int64_t *values = gpujob_buffer_data(host);
    int descriptors = count_own("fd");
    assert_ok(gpujob_fill(connection, longs(values + 1, MILLION - 2), gpujob_integer(3)));
    assert_int_equal(sum_of(long_slice(host, MILLION)), 3 * (MILLION - 2));
    assert_int_equal(values[0] | values[MILLION - 1], 0);
    assert_int_equal(count_own("fd"), descriptors); /* no buffer was made for chunks */
    gpujob_buffer_free(host);
}

static void check_misaligned(char *bytes, int64_t count) {
    gpujob_array odd = gpujob_plain(bytes + 3, GPUJOB_I64, (uint64_t)count);
    submit(fill_job(gpujob_plain(bytes, GPUJOB_U8, (uint64_t)count * 8 + 4), 1, 0));
    submit(increment_job(odd, 0));
    int64_t largest, smallest;
    assert_ok(gpujob_reduce(connection, GPUJOB_MAX, longs(&largest, 1), odd));
    assert_int_equal(largest, 0x0101010101010102);
    assert_ok(gpujob_fill(connection, odd, gpujob_integer(-2)));
    assert_ok(gpujob_reduce(connection, GPUJOB_MIN, longs(&smallest, 1), odd));
    assert_int_equal(smallest, -2);
    assert_true(bytes[2] == 1 && bytes[3] == (char)0xfe && bytes[count * 8 + 3] == 1);
    assert_ok(collect().status);
    assert_ok(collect().status);
}

static void takes_misaligned_pointers(void **state) {
    (void)state;
    gpujob_buffer *host;
    char *plain = malloc(MILLION * 8 + 4);
    assert_ok(gpujob_host_buffer(connection, MILLION * 8 + 4, &host));
    for (int64_t count = 4; count <= MILLION; count *= 512) {
        check_misaligned(plain, count);
        check_misaligned(gpujob_buffer_data(host), count);
    }
    gpujob_buffer_free(host);
    free(plain);
}

static void copies_bits_unchanged(void **state) {
    (void)state;
    uint32_t nans[] = {0x7fa00001, 0xffc12345}, back[2];
    gpujob_buffer *device;
    assert_ok(gpujob_device_buffer(connection, 12, &device));
    assert_ok(gpujob_copy(connection, gpujob_slice(device, GPUJOB_F32, 1, 2),
                          gpujob_plain(nans, GPUJOB_F32, 2)));
    assert_ok(gpujob_copy(connection, gpujob_plain(back, GPUJOB_F64, 1),
                          gpujob_slice(device, GPUJOB_BOOL, 4, 8)));
    assert_memory_equal(back, nans, sizeof nans);
    assert_status(gpujob_copy(connection, gpujob_plain(back, GPUJOB_F32, 1), long_slice(device, 1)),
                  GPUJOB_INVALID);
    gpujob_buffer_free(device);
}

static void finishes_jobs_on_a_freed_buffer(void **state) {
    (void)state;
    gpujob_buffer *buffers[2];
    int64_t sums[2];
    assert_ok(gpujob_host_buffer(connection, MILLION * sizeof(int64_t), &buffers[0]));
    assert_ok(gpujob_device_buffer(connection, MILLION * sizeof(int64_t), &buffers[1]));
    daemon_pause();
    for (int i = 0; i < 2; i++) {
        submit(fill_job(long_slice(buffers[i], MILLION), 2, 0));
        submit(
            gpujob_prepare_reduce(GPUJOB_SUM, longs(&sums[i], 1), long_slice(buffers[i], MILLION)));
        gpujob_buffer_free(buffers[i]);
    }
    daemon_resume();
    for (int i = 0; i < 4; i++)
        assert_ok(collect().status);
    assert_true(sums[0] == 2 * MILLION && sums[1] == 2 * MILLION);
}

static void buffers_outlive_their_connection(void **state) {
    (void)state;
    gpujob_buffer *host, *empty, *named = named_longs("kept", 1);
    assert_ok(gpujob_host_buffer(connection, 8, &host));
    assert_ok(gpujob_host_buffer(connection, 0, &empty));
    assert_int_equal(sum_of(long_slice(empty, 0)), 0);
    submit(fill_job(long_slice(host, 1), 9, 0));
    reconnect_with((gpujob_options){0});
    assert_int_equal(*(int64_t *)gpujob_buffer_data(host), 9);
    assert_string_equal(gpujob_buffer_named(named)->name, "kept");
    int descriptor;
    uint64_t bytes;
    assert_status(gpujob_named_export(named, &descriptor, &bytes), GPUJOB_INVALID);
    gpujob_buffer_free(host);
    gpujob_buffer_free(empty);
    gpujob_buffer_free(named);
}

static void shares_and_exports_a_named_buffer(void **state) {
    (void)state;
    gpujob_buffer *first = named_longs("shared", 4), *second;
    assert_ok(gpujob_named_open(connection, "shared", &second));
    assert_int_equal(gpujob_buffer_named(second)->shape[0], 4);
    assert_int_equal(gpujob_buffer_named(second)->mode, 0600);
    assert_ok(gpujob_fill(connection, long_slice(first, 4), gpujob_integer(6)));
    gpujob_buffer_free(first);

    int descriptor;
    uint64_t bytes;
    assert_ok(gpujob_named_export(second, &descriptor, &bytes));
    int64_t *mapped = mmap(NULL, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    assert_int_equal(mapped[3], 6);
    munmap(mapped, bytes);
    close(descriptor);

    char *report;
    assert_ok(gpujob_report(connection, &report));
    assert_non_null(strstr(report, "\"shared\""));
    free(report);
    assert_ok(gpujob_named_remove(connection, "shared"));
    assert_int_equal(sum_of(long_slice(second, 4)), 24);
    assert_status(gpujob_named_open(connection, "shared", &first), GPUJOB_NOT_FOUND);
    gpujob_buffer_free(second);
}

static void a_free_makes_room_at_once(void **state) {
    (void)state;
    gpujob_buffer *buffer, *another;
    for (int round = 0; round < 50; round++) {
        assert_ok(gpujob_device_buffer(connection, 6 << 20, &buffer));
        gpujob_buffer_free(buffer);
    }
    assert_ok(gpujob_device_buffer(connection, 6 << 20, &buffer));
    assert_status(gpujob_device_buffer(connection, 6 << 20, &another), GPUJOB_LIMIT);
    assert_message_has("--max-device-memory");
    assert_status(gpujob_host_buffer(connection, 1ULL << 50, &another), GPUJOB_LIMIT);
    assert_status(gpujob_host_buffer(connection, UINT64_MAX, &another), GPUJOB_LIMIT);
    gpujob_buffer_free(buffer);
}

static void runs_more_than_the_device_or_the_pool_holds(void **state) {
    (void)state;
    const int64_t count = 8 * MILLION;
    int64_t *values = counting(count);
    int32_t *narrow = malloc(count * sizeof *narrow);
    gpujob_array output = gpujob_plain(narrow, GPUJOB_I32, count);
    assert_ok(gpujob_convert(connection, output, longs(values, count)));
    assert_int_equal(narrow[count - 1], count - 1);
    assert_int_equal(sum_of(output), count * (count - 1) / 2);
    free(values);
    free(narrow);
}

/* A target that nothing may touch, but for the one page of its updates. */
static void a_few_updates_touch_only_their_elements(void **state) {
    (void)state;
    const int64_t count = 1LL << 33, at = count - 5;
    size_t page = (size_t)getpagesize(), bytes = count * sizeof(int64_t);
    int64_t *target = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect((char *)target + bytes - page, page, PROT_READ | PROT_WRITE), 0);
    int64_t index[] = {at, at + 1, at};
    assert_ok(gpujob_atomic(connection, GPUJOB_ADD, longs(target, count), longs(index, 3),
                            gpujob_integer(4)));
    double points[] = {(double)at + 0.5, -1};
    gpujob_bin_axis axis = {0, (double)count, (double)count};
    gpujob_job job =
        gpujob_prepare_bin(GPUJOB_ADD, longs(target, count), gpujob_plain(points, GPUJOB_F64, 2),
                           &axis, 1, gpujob_integer(100));
    gpujob_result result;
    assert_ok(gpujob_run(connection, &job, &result));
    assert_int_equal(result.left_out, 1);
    assert_true(target[at] == 108 && target[at + 1] == 4);
    munmap(target, bytes);
}

static bool read_memory(void *memory, uint64_t offset, void *data, size_t bytes) {
    return memcpy(data, (char *)memory + offset, bytes);
}

static bool write_memory(void *memory, uint64_t offset, const void *data, size_t bytes) {
    return memcpy((char *)memory + offset, data, bytes);
}

static bool read_first_megabyte(void *memory, uint64_t offset, void *data, size_t bytes) {
    return offset < 1 << 20 && read_memory(memory, offset, data, bytes);
}

static void reads_and_writes_stored_operands(void **state) {
    (void)state;
    int64_t *values = counting(CHUNKED_COUNT);
    int32_t *narrow = calloc(CHUNKED_COUNT, sizeof *narrow);
    gpujob_storage source = {read_memory, NULL, values}, sink = {read_memory, write_memory, narrow};
    for (uint64_t count = 1; count < CHUNKED_COUNT; count = 77 * count + 10) {
        assert_ok(gpujob_convert(connection, gpujob_stored(&sink, GPUJOB_I32, 1, count),
                                 gpujob_stored(&source, GPUJOB_I64, 3, count)));
        assert_int_equal(narrow[0] | narrow[count + 1], 0);
        assert_int_equal(sum_of(gpujob_stored(&sink, GPUJOB_I32, 1, count)),
                         count * (count + 5) / 2);
        gpujob_job fill = fill_job(gpujob_stored(&sink, GPUJOB_I32, 1, count), -1, 0);
        fill.stride = 3;
        assert_ok(gpujob_run(connection, &fill, NULL));
        for (uint64_t i = 0; i < count; i++)
            assert_int_equal(narrow[1 + i], i % 3 ? (int)i + 3 : -1);
    }

    gpujob_array all = gpujob_stored(&source, GPUJOB_I64, 0, CHUNKED_COUNT);
    assert_status(gpujob_fill(connection, all, gpujob_integer(1)), GPUJOB_INVALID);
    assert_message_has("lacks a function");
    assert_status(gpujob_atomic(connection, GPUJOB_ADD, longs(values, 1), all, gpujob_integer(1)),
                  GPUJOB_INVALID);
    source.read = read_first_megabyte;
    assert_status(gpujob_reduce(connection, GPUJOB_SUM, longs(values, 1), all),
                  GPUJOB_SYSTEM_ERROR);
    assert_int_equal(gpujob_error()->stage, GPUJOB_STAGE_COPY);
    assert_int_equal(values[0], 0);
    free(values);
    free(narrow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DAEMON_TEST(uses_host_memory_in_place),
        DAEMON_TEST(takes_misaligned_pointers),
        DAEMON_TEST(copies_bits_unchanged),
        DAEMON_TEST(finishes_jobs_on_a_freed_buffer),
        DAEMON_TEST(buffers_outlive_their_connection),
        DAEMON_TEST(shares_and_exports_a_named_buffer),
        DAEMON_TEST_WITH(a_free_makes_room_at_once, "--max-device-memory", "8M"),
        DAEMON_TEST_WITH(runs_more_than_the_device_or_the_pool_holds, "--max-device-memory", "2M",
                         "--max-pinned-memory", "9M"),
        DAEMON_TEST(a_few_updates_touch_only_their_elements),
        DAEMON_TEST(reads_and_writes_stored_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
