/* The sets of ranges and of pending writes, against a plain list. */
#include "client/lib/job/pending_writes.h"

#include "tests/library/harness.h"

enum { NODES = 200, SPAN = 4000 };

static struct wide_range random_range(unsigned *seed) {
    wide_address begin = (wide_address)(rand_r(seed) % 2) << 64 | (unsigned)(rand_r(seed) % SPAN);
    return (struct wide_range){begin, begin + 1 +
                                          (unsigned)(rand_r(seed) % (rand_r(seed) % 50 ? 9 : 900))};
}

static void finds_an_overlap_exactly_when_there_is_one(void **state) {
    (void)state;
    static struct range_node nodes[NODES];
    bool present[NODES] = {false};
    struct range_node *set = NULL;
    unsigned seed = 1;
    for (int step = 0; step < 50000; step++) {
        int changed = rand_r(&seed) % NODES;
        ranges_remove(&set, &nodes[changed]);
        present[changed] = !present[changed];
        if (present[changed]) {
            nodes[changed].range = random_range(&seed);
            ranges_add(&set, &nodes[changed]);
        }
        struct wide_range query = random_range(&seed);
        bool expected = false;
        for (int i = 0; i < NODES; i++)
            expected |=
                present[i] && nodes[i].range.begin < query.end && query.begin < nodes[i].range.end;
        const struct range_node *found = ranges_find(set, query);
        assert_int_equal(found != NULL, expected);
        assert_true(!found || (present[found - nodes] && ranges_overlap(found->range, query)));
    }
}

/* Addresses a multiple of the bitmap's span apart share its bits. */
static void pending_writes_agree_with_a_tree(void **state) {
    (void)state;
    static char memory[3][PENDING_LINES * 64 - 64];
    static struct pending_writes writes;
    static struct range_node pending[NODES], listed[NODES];
    bool present[NODES] = {false};
    struct range_node *tree = NULL;
    unsigned seed = 2;
    for (int step = 0; step < 200000; step++) {
        const char *data = &memory[rand_r(&seed) % 3][rand_r(&seed) % SPAN];
        uint64_t bytes = 1 + (unsigned)(rand_r(&seed) % (rand_r(&seed) % 200 ? 8 : 300));
        struct wide_range range = {(uintptr_t)data, (uintptr_t)data + bytes};
        int changed = rand_r(&seed) % NODES;
        if (step % 8 == 0) {
            assert_int_equal(pending_writes_overlap(&writes, data, bytes),
                             !!ranges_find(tree, range));
        } else if (!present[changed]) {
            present[changed] = true;
            pending[changed].range = listed[changed].range = range;
            pending_writes_add(&writes, &pending[changed]);
            ranges_add(&tree, &listed[changed]);
        } else {
            present[changed] = false;
            pending_writes_remove(&writes, &pending[changed]);
            ranges_remove(&tree, &listed[changed]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_an_overlap_exactly_when_there_is_one),
        cmocka_unit_test(pending_writes_agree_with_a_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
