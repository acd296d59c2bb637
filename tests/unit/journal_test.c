/* The journal of a default atomic task: a task that is cut short at any point is wholly out, or can
 * be replayed. The backend is the machine's own. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "kernels/cpu/cpu.h"
#include "kernels/element/remainder.h"

enum { MOST_UPDATES = 6000, MOST_ELEMENTS = 40000, STAMP = 77, KILLS = 200 };

/* All of a task's memory, which a forked child shares. */
struct arena {
    struct task task;
    struct outcome outcome;
    struct bin_axis axis;
    double points[MOST_UPDATES];
    int64_t indices[MOST_UPDATES];
    int64_t target[MOST_ELEMENTS];
    struct journal journal;
    uint64_t body[2 * MOST_UPDATES + 1];
};

static const struct {
    uint64_t updates, elements;
} SHAPES[] = {{0, 5},
              {100, 7},
              {100, MOST_ELEMENTS},
              {MOST_UPDATES, 900},
              {MOST_UPDATES, 2UL * MOST_UPDATES},
              {MOST_UPDATES, MOST_ELEMENTS}};

enum { SHAPE_COUNT = sizeof SHAPES / sizeof *SHAPES };

static const struct backend *backend;
static struct stream *stream;
static struct arena *arena;
static struct watcher always = {watcher_always};

static int open_backend(void **state) {
    (void)state;
    struct failure failure;
    backend = backend_open("auto", 0, &failure);
    arena = mmap(NULL, sizeof *arena, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return !backend || backend->stream_open(false, &stream) || backend->pin(arena, sizeof *arena);
}

static struct span host_span(void *address, uint64_t count, int type) {
    return (struct span){.address = address, .count = count, .type = type, .memory = MEMORY_HOST};
}

/* Adds 1 to element 7 k % elements for each update k. */
static struct task *prepare(size_t shape) {
    uint64_t updates = SHAPES[shape].updates, elements = SHAPES[shape].elements;
    memset(arena, 0, sizeof *arena);
    for (uint64_t k = 0; k < updates; k++)
        arena->indices[k] = (int64_t)(7 * k % elements);
    arena->task = (struct task){
        .recipe = {.kind = KIND_ATOMIC, .op = OP_ADD, .round = ROUND_ZERO},
        .input = {.bits = 1, .count = 1, .type = TYPE_I64, .memory = MEMORY_SCALAR},
        .output = host_span(arena->target, elements, TYPE_I64),
        .index = host_span(arena->indices, updates, TYPE_I64),
        .journal = &arena->journal,
        .stamp = STAMP,
    };
    return &arena->task;
}

static int execute(void) {
    arena->task.size = backend->size_of(&arena->task);
    if (arena->task.size == TASK_LARGE) {
        backend->run(stream, &arena->task, &always, &arena->outcome);
        return arena->outcome.status;
    }
    device_code code = backend->launch(stream, &arena->task, &arena->outcome, 1);
    assert_int_equal(code, 0);
    while ((code = backend->poll(stream)) == DEVICE_BUSY)
        continue;
    assert_int_equal(code, 0);
    return arena->outcome.status;
}

/* With only the fields that a new daemon knows. */
static int replay(uint64_t stamp) {
    struct task task = {.output = arena->task.output, .journal = &arena->journal, .stamp = stamp};
    backend->replay(stream, &task, &arena->outcome);
    return arena->outcome.status;
}

static void assert_applied(int64_t times) {
    static int64_t expected[MOST_ELEMENTS];
    memset(expected, 0, sizeof expected);
    for (uint64_t k = 0; k < arena->task.index.count; k++)
        expected[7 * k % arena->task.output.count] += times;
    assert_memory_equal(arena->target, expected, sizeof expected);
}

static void replay_finishes_a_commit_and_can_be_repeated(void **state) {
    (void)state;
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++) {
        const struct task *task = prepare(shape);
        assert_int_equal(execute(), STATUS_OK);
        assert_applied(1);
        assert_int_equal(*(uint64_t *)((char *)task->journal + journal_bytes(task)), 0);
        memset(arena->target, 0, task->output.count / 2 * sizeof *arena->target);
        for (int repeat = 0; repeat < 2; repeat++) {
            assert_int_equal(replay(STAMP), STATUS_OK);
            assert_applied(1);
        }
        assert_int_equal(replay(STAMP + 1), STATUS_NOT_FOUND);
    }
}

static void a_task_that_fails_leaves_nothing_to_replay(void **state) {
    (void)state;
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++) {
        struct task *task = prepare(shape);
        if (!task->index.count)
            continue;
        assert_int_equal(execute(), STATUS_OK);
        task->stamp++;
        task->input.bits = INT64_MAX;
        assert_int_equal(execute(), STATUS_DOES_NOT_FIT);
        assert_int_equal(replay(STAMP + 1), STATUS_NOT_FOUND);
        assert_int_equal(replay(STAMP), STATUS_NOT_FOUND);
        assert_applied(1);
    }
}

static void replay_reports_the_points_left_out(void **state) {
    (void)state;
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++) {
        struct task *task = prepare(shape);
        uint64_t points = task->index.count;
        for (uint64_t k = 0; k < points; k++)
            arena->points[k] = k % 4 ? 0.5 : -1;
        arena->axis = (struct bin_axis){0, 1, (double)task->output.count};
        task->recipe.flags = FLAG_BIN;
        task->index = host_span(arena->points, points, TYPE_F64);
        task->aux = host_span(&arena->axis, 3, TYPE_F64);
        assert_int_equal(execute(), STATUS_OK);
        assert_int_equal(replay(STAMP), STATUS_OK);
        assert_int_equal(arena->outcome.tallies.left_out, points / 4);
    }
}

static void a_damaged_journal_writes_nothing_outside_the_target(void **state) {
    (void)state;
    prepare(1);
    arena->journal = (struct journal){.stamp = STAMP, .entries = 8, .dense = true};
    assert_int_equal(replay(STAMP), STATUS_NOT_FOUND);
    arena->journal = (struct journal){.stamp = STAMP, .entries = 1};
    arena->body[0] = arena->body[1] = arena->task.output.count;
    assert_int_equal(replay(STAMP), STATUS_OK);
    assert_applied(0);
}

static bool never(struct watcher *watcher) { return !watcher; }

static void a_cancelled_task_is_wholly_out(void **state) {
    (void)state;
    struct outcome outcome = {0};
    cpu_atomic(prepare(3), &(struct watcher){never}, &outcome);
    assert_int_equal(outcome.status, STATUS_CANCELLED);
    assert_int_equal(replay(STAMP), STATUS_NOT_FOUND);
    assert_applied(0);
}

/* The stamps count the tasks. */
static void repeat_until_killed(struct task *task) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;; ++*(volatile uint64_t *)&task->stamp)
        cpu_atomic(task, &always, &(struct outcome){0});
}

/* Returns the stamp of the task that was cut short. */
static uint64_t kill_while_repeating(struct task *task, int round) {
    volatile uint64_t *stamp = &task->stamp;
    *stamp = 1;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        repeat_until_killed(task);
    while (*stamp == 1)
        usleep(50 + round);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return *stamp;
}

static void a_killed_task_is_wholly_in_or_wholly_out(void **state) {
    (void)state;
    for (int round = 0; round < KILLS; round++) {
        uint64_t stamp = kill_while_repeating(prepare(3 + round % 3), round);
        bool in = replay(stamp) == STATUS_OK;
        assert_applied((int64_t)stamp - 1 + in);
    }
}

/* Each task adds 1, 2^-100 and 2^-300 to every element, whose remainder so takes a new record. */
static void a_killed_task_leaves_totals_exact(void **state) {
    enum { ELEMENTS = 500, TERMS = 3, RECORDS = 16 * ELEMENTS };
    const double terms[TERMS] = {1, 0x1p-100, 0x1p-300};
    uint64_t bytes = remainders_bytes(ELEMENTS, TYPE_F64, RECORDS);
    uint64_t *words = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    (void)state;
    for (int round = 0; round < KILLS / 4; round++) {
        struct task *task = prepare(0);
        memset(words, 0, bytes);
        for (int k = 0; k < TERMS * ELEMENTS; k++) {
            arena->indices[k] = k % ELEMENTS;
            arena->points[k] = terms[k / ELEMENTS];
        }
        task->recipe.round = ROUND_NEAREST;
        task->input = host_span(arena->points, (uint64_t)TERMS * ELEMENTS, TYPE_F64);
        task->index.count = task->input.count;
        task->output = host_span(arena->target, ELEMENTS, TYPE_F64);
        task->remainders = (struct remainders){words, ELEMENTS, 0, RECORDS, TYPE_F64, true};
        struct outcome outcome = {0};
        uint64_t begun = kill_while_repeating(task, round);
        cpu_atomic_replay(task, &outcome);
        double tasks = (double)(begun - (outcome.status != STATUS_OK));

        for (int k = 0; k < TERMS * ELEMENTS; k++)
            arena->points[k] *= k / ELEMENTS < TERMS - 1 ? -tasks : 0;
        task->stamp++;
        cpu_atomic(task, &always, &(struct outcome){0});
        for (int element = 0; element < ELEMENTS; element++)
            assert_int_equal(arena->target[element], f64_to_bits(tasks * terms[TERMS - 1]));
    }
    munmap(words, bytes);
}

/* A real task needs 2^31 updates to get here. */
static void a_digit_that_wraps_carries_into_the_next(void **state) {
    (void)state;
    assert_int_equal(window_of(TYPE_I32, (struct extremes){0}, INT32_MAX).digits, 1);
    assert_int_equal(window_of(TYPE_I32, (struct extremes){0}, 1ULL << 31).digits, 2);
    assert_int_equal(digit_carry(INT64_MAX - 5, 5), 0);
    assert_int_equal(digit_carry(INT64_MAX - 5, 6), 1LL << DIGIT_BITS);
    assert_int_equal(digit_carry(INT64_MIN, -1), -(1LL << DIGIT_BITS));
    assert_int_equal(digit_carry(-1, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replay_finishes_a_commit_and_can_be_repeated),
        cmocka_unit_test(a_task_that_fails_leaves_nothing_to_replay),
        cmocka_unit_test(replay_reports_the_points_left_out),
        cmocka_unit_test(a_damaged_journal_writes_nothing_outside_the_target),
        cmocka_unit_test(a_cancelled_task_is_wholly_out),
        cmocka_unit_test(a_killed_task_is_wholly_in_or_wholly_out),
        cmocka_unit_test(a_killed_task_leaves_totals_exact),
        cmocka_unit_test(a_digit_that_wraps_carries_into_the_next),
    };
    return cmocka_run_group_tests(tests, open_backend, NULL);
}
