/* The CPU backend's results do not depend on the floating-point modes of the thread that calls it,
 * which a library built with -ffast-math may have changed, and it leaves those modes as they were.
 */
#include <fenv.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "kernels/cpu/cpu.h"

#ifdef __SSE__
#include <xmmintrin.h>
enum { FLUSH_SUBNORMALS = 0x8040 };
#endif

static int upset_modes(void **state) {
    (void)state;
#pragma omp parallel
    {
#ifdef __SSE__
        _mm_setcsr(_mm_getcsr() | FLUSH_SUBNORMALS);
#endif
        fesetround(FE_UPWARD);
    }
    return 0;
}

static void run(const struct task *task) {
    struct outcome outcome;
    cpu_backend_open()->run(NULL, task, &(struct watcher){watcher_always}, &outcome);
    assert_int_equal(outcome.status, STATUS_OK);
    assert_int_equal(fegetround(), FE_UPWARD);
}

static struct span many(void *address, uint64_t count, int type) {
    return (struct span){
        .address = address, .count = count, .type = (uint8_t)type, .memory = MEMORY_HOST};
}

static struct span one(void *address, int type) { return many(address, 1, type); }

static uint64_t converted(uint64_t bits, int from, int to) {
    uint64_t result = 0;
    struct task task = {.recipe = {.kind = KIND_CONVERT, .round = ROUND_NEAREST},
                        .input = one(&bits, from),
                        .output = one(&result, to)};
    run(&task);
    return result;
}

static void convert_rounds_to_nearest_and_keeps_subnormals(void **state) {
    (void)state;
    assert_int_equal(converted(0x3f800001, TYPE_F32, TYPE_F16), 0x3c00);
    assert_int_equal(converted((1ULL << 53) + 1, TYPE_I64, TYPE_F64), 0x4340000000000000);
    assert_int_equal(converted(1, TYPE_F32, TYPE_F64), 0x36a0000000000000);
}

static void quantize_divides_to_nearest_and_keeps_subnormals(void **state) {
    static const struct {
        uint32_t value, scale;
        uint8_t result;
    } cases[] = {{0x40400000, 0x3bdb6db7, 0x7e},
                 {0x41100000, 0x3ca49249, 0x7e},
                 {0x00400000, 0x00800000, 0x30}};
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint32_t value = cases[i].value;
        uint32_t scale = 0;
        uint8_t result = 0;
        struct task task = {.recipe = {.kind = KIND_SCALE,
                                       .op = OP_QUANTIZE,
                                       .round = ROUND_NEAREST,
                                       .outer = 1,
                                       .length = 1,
                                       .tile_rows = 1,
                                       .tile_columns = 1},
                            .input = one(&value, TYPE_F32),
                            .output = one(&result, TYPE_E4M3FN),
                            .aux = one(&scale, TYPE_F32)};
        run(&task);
        assert_int_equal(scale, cases[i].scale);
        assert_int_equal(result, cases[i].result);
    }
}

enum { MANY = 1 << 21 }; /* enough for several threads */
static uint32_t values[MANY], sums[MANY], indices[MANY];

/* Adds one value to each of so many elements that hold `old`. */
static void check_add(uint32_t old, uint32_t value, uint32_t sum, uint64_t count, uint64_t width) {
    for (uint32_t i = 0; i < count; i++) {
        sums[i] = old;
        values[i] = value;
        indices[i] = i;
    }
    run(&(struct task){
        .recipe = {.kind = KIND_ATOMIC, .op = OP_ADD, .round = ROUND_NEAREST, .inner = width},
        .input = many(values, count, TYPE_F32),
        .index = many(indices, count / width, TYPE_U32),
        .output = many(sums, count, TYPE_F32)});
    for (uint64_t i = 0; i < count; i++)
        assert_int_equal(sums[i], sum);
}

static void add_rounds_to_nearest_and_keeps_subnormals(void **state) {
    (void)state;
    for (uint64_t count = 16; count <= MANY; count *= MANY / 16)
        for (uint64_t width = 1; width <= 16; width *= 16) {
            check_add(1, 1, 2, count, width);
            check_add(0x3f800000, 0x30800000, 0x3f800000, count, width);
        }
}

/* The nearest f64 to the root of 3 lies below it. */
static void a_long_norm_rounds_to_nearest(void **state) {
    (void)state;
    for (uint32_t i = 0; i < MANY; i++)
        values[i] = i < 3 ? 0x3f800000 : 0;
    uint64_t norm = 0;
    run(&(struct task){.recipe = {.kind = KIND_REDUCE,
                                  .op = OP_NORM,
                                  .round = ROUND_NEAREST,
                                  .outer = 1,
                                  .length = MANY,
                                  .inner = 1},
                       .input = many(values, MANY, TYPE_F32),
                       .output = one(&norm, TYPE_F64)});
    assert_int_equal(norm, 0x3ffbb67ae8584caa);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convert_rounds_to_nearest_and_keeps_subnormals),
        cmocka_unit_test(quantize_divides_to_nearest_and_keeps_subnormals),
        cmocka_unit_test(add_rounds_to_nearest_and_keeps_subnormals),
        cmocka_unit_test(a_long_norm_rounds_to_nearest),
    };
    return cmocka_run_group_tests(tests, upset_modes, NULL);
}
