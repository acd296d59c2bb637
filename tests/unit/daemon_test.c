/* The daemon's range sets, deadline heap and latency histogram, each against a plain model. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "daemon/base/metrics.h"
#include "daemon/schedule/deadlines.h"
#include "daemon/schedule/range_set.h"

enum { BYTES = 200, JOBS = 100 };

static uint64_t below(uint64_t bound) { return (uint64_t)lrand48() % bound; }

static struct byte_range some_range(void) {
    uint64_t length = 1 + below(below(8) ? 3 : 40), begin = below(BYTES - length + 1);
    return (struct byte_range){begin, begin + length};
}

static uint32_t count_runs(const char *marks) {
    uint32_t runs = 0;
    for (int i = 0; i < BYTES; i++)
        runs += marks[i] && (i == 0 || !marks[i - 1]);
    return runs;
}

static void a_range_set_holds_exactly_its_bytes(void **state) {
    (void)state;
    for (int round = 0; round < 300; round++) {
        struct range_set set = {0};
        char marks[BYTES] = {0};
        for (int step = 0; step < 60; step++) {
            struct byte_range asked = some_range(), added = some_range();
            bool marked = memchr(marks + asked.begin, 1, asked.end - asked.begin);
            assert_int_equal(range_set_overlaps(&set, asked), marked);
            range_set_add(&set, added);
            memset(marks + added.begin, 1, added.end - added.begin);
            assert_int_equal(set.count, count_runs(marks));
        }
        free(set.ranges);
    }
}

static void the_soonest_deadline_is_on_top(void **state) {
    (void)state;
    static struct admitted_job jobs[JOBS]; /* in the heap where the deadline is not 0 */
    for (int step = 0; step < 20000; step++) {
        struct admitted_job *job = &jobs[below(JOBS)];
        if (job->deadline) {
            deadline_remove(job);
            job->deadline = 0;
        } else {
            job->deadline = 1 + below(1000);
            deadline_add(job);
        }
        uint64_t soonest = NEVER;
        for (int i = 0; i < JOBS; i++)
            if (jobs[i].deadline && jobs[i].deadline < soonest)
                soonest = jobs[i].deadline;
        assert_int_equal(deadline_soonest() ? deadline_soonest()->deadline : NEVER, soonest);
    }
}

static void a_percentile_is_at_most_a_sixteenth_too_high(void **state) {
    (void)state;
    assert_int_equal(metrics_latency(&metrics, 0.5), 0);
    for (uint64_t latency = 0; latency < UINT64_MAX / 2; latency += 1 + latency / 7) {
        metrics = (struct metrics){0};
        metrics_count_answer(STATUS_OK, latency);
        metrics_count_answer(STATUS_OK, UINT64_MAX);
        assert_in_range(metrics_latency(&metrics, 0.5), latency, latency + latency / 16);
        assert_int_equal(metrics_latency(&metrics, 0.51), UINT64_MAX);
    }
}

int main(void) {
    srand48(1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_set_holds_exactly_its_bytes),
        cmocka_unit_test(the_soonest_deadline_is_on_top),
        cmocka_unit_test(a_percentile_is_at_most_a_sixteenth_too_high),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
