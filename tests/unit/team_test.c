/* When the CPU backend keeps a job from OpenMP's threads. Each test has a thread, and so a history,
 * of its own. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "kernels/cpu/team.h"
#include "proto/system.h"

static const uint64_t BRIEF = 30 * MICROSECONDS, MIDDLING = 500 * MICROSECONDS, LONG = SECONDS;

struct scene {
    int stalls;
    uint64_t cost;
    bool wanted;
};

static void *play(void *argument) {
    struct scene *scene = argument;
    for (int k = 0; k < scene->stalls; k++)
        team_note_end(MIDDLING, 5 * MILLISECONDS);
    scene->wanted = team_is_wanted(scene->cost);
    return NULL;
}

static bool is_wanted_after(int stalls, uint64_t cost) {
    struct scene scene = {stalls, cost, false};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, play, &scene), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return scene.wanted;
}

static void a_lone_brief_job_wakes_no_thread(void **state) {
    (void)state;
    assert_false(is_wanted_after(0, BRIEF));
    assert_true(is_wanted_after(0, MIDDLING));
}

static void stalls_keep_all_but_long_jobs_from_the_threads(void **state) {
    (void)state;
    assert_true(is_wanted_after(8, LONG));
    bool ever_kept = false; /* a test that is held up may miss the spell */
    for (int attempt = 0; attempt < 100 && !ever_kept; attempt++)
        ever_kept = !is_wanted_after(8, MIDDLING);
    assert_true(ever_kept);
}

static void one_stall_is_soon_forgotten(void **state) {
    (void)state;
    team_note_end(MIDDLING, 5 * MILLISECONDS);
    usleep(2000);
    assert_true(team_is_wanted(MIDDLING));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_brief_job_wakes_no_thread),
        cmocka_unit_test(stalls_keep_all_but_long_jobs_from_the_threads),
        cmocka_unit_test(one_stall_is_soon_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
