/* The set of failed writes, against a flag for each byte of each job. */
#include "proto/failed_writes.h"

#include "tests/library/harness.h"

enum { JOBS = 12, SPAN = 96 };

static struct memory_use solid(uint64_t begin, uint64_t end, uint64_t sequence) {
    return (struct memory_use){.bytes.range = range_in_space(3, begin, end), .sequence = sequence};
}

static bool readable(const struct failed_writes *set, struct memory_use use) {
    struct failure failure;
    return failed_writes_check_read(set, &use, "input", &failure);
}

static void add(struct failed_writes *set, struct memory_use use, uint64_t job) {
    failed_writes_add(set, &use, job, STATUS_DOES_NOT_FIT);
}

static void overwrite(struct failed_writes *set, struct memory_use use) {
    failed_writes_overwrite(set, &use);
}

static bool has_byte(const struct footprint *bytes, uint64_t at) {
    return (uint64_t)bytes->range.begin <= at && at < (uint64_t)bytes->range.end &&
           (!bytes->step || (at - bytes->origin) % bytes->step < bytes->run);
}

/* Without gaps the set is exact. With them it may fail a read too many, but never one too few. */
static void compare_with_flags(bool gaps) {
    struct failed_writes set = {0};
    bool failed[JOBS][SPAN] = {0};
    unsigned seed = 1, refused = 0;
    for (uint64_t sequence = 1; sequence < 60000; sequence++) {
        uint64_t begin = (unsigned)rand_r(&seed) % (SPAN - 24),
                 job = (unsigned)rand_r(&seed) % JOBS;
        struct memory_use use = solid(begin, begin + (unsigned)rand_r(&seed) % 24, sequence);
        if (gaps && rand_r(&seed) % 3) {
            use.bytes.origin = begin;
            use.bytes.step = 2 + (unsigned)rand_r(&seed) % 7;
            use.bytes.run = 1 + (unsigned)rand_r(&seed) % (use.bytes.step - 1);
        }
        enum { ADD, OVERWRITE, KNOW, READ } action = (unsigned)rand_r(&seed) % 4;
        bool hit = false;
        for (uint64_t each = 0; each < JOBS; each++) {
            for (uint64_t at = 0; at < SPAN; at++) {
                bool *flag = &failed[each][at], used = has_byte(&use.bytes, at);
                hit |= *flag && used;
                *flag |= action == ADD && each == job && used;
                *flag &= !(action == OVERWRITE && used) && !(action == KNOW && each == job);
            }
        }
        if (action == ADD) {
            add(&set, use, job);
        } else if (action == OVERWRITE) {
            overwrite(&set, use);
        } else if (action == KNOW) {
            failed_writes_know(&set, job, sequence);
            failed_writes_expire(&set, sequence - sequence % 64);
        } else if (hit || !gaps) {
            assert_int_equal(readable(&set, use), !hit);
            refused += hit;
        }
    }
    assert_true(refused > 1000);
    failed_writes_clear(&set);
    assert_false(failed_writes_any(&set));
}

static void holds_exactly_the_bytes_that_failed(void **state) {
    (void)state;
    compare_with_flags(false);
}

static void never_loses_a_byte_of_a_strided_write(void **state) {
    (void)state;
    compare_with_flags(true);
}

static void a_failure_holds_between_its_job_and_its_note(void **state) {
    (void)state;
    struct failed_writes set = {0};
    add(&set, solid(0, 8, 5), 77);
    failed_writes_know(&set, 77, 9);
    overwrite(&set, solid(0, 8, 4));
    failed_writes_expire(&set, 8);
    for (uint64_t sequence = 0; sequence < 12; sequence++)
        assert_int_equal(readable(&set, solid(0, 1, sequence)), sequence <= 5 || sequence >= 9);
    failed_writes_expire(&set, 9);
    assert_false(failed_writes_any(&set));
}

static void a_full_set_fails_reads_rather_than_forget(void **state) {
    (void)state;
    struct failed_writes set = {.limit = 8};
    add(&set, solid(0, 100, 1), 1);
    for (uint64_t at = 1; at < 99; at += 2)
        overwrite(&set, solid(at, at + 1, 2));
    assert_int_equal(set.count, 4);
    for (uint64_t job = 2; job < 20; job++)
        add(&set, solid(100 * job, 100 * job + 1, 3), job);
    assert_int_equal(set.count, 8);
    for (uint64_t job = 2; job < 20; job++)
        assert_false(readable(&set, solid(100 * job, 100 * job + 1, 4)));
    failed_writes_clear(&set);
    assert_true(readable(&set, solid(0, 2000, 4)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_exactly_the_bytes_that_failed),
        cmocka_unit_test(never_loses_a_byte_of_a_strided_write),
        cmocka_unit_test(a_failure_holds_between_its_job_and_its_note),
        cmocka_unit_test(a_full_set_fails_reads_rather_than_forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
