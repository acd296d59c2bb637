/* Two threads on a pair of rings, and the policy of a spinning wait. tests/fuzz/ring_fuzzer.c
 * covers what one thread can show. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "proto/ring.h"
#include "proto/spin.h"

enum { ROUNDS = 20000, MOST_WORDS = 300, PATIENCE_MS = 20000 };

struct side {
    struct ring_writer writer;
    struct ring_reader reader;
    int bell;
    unsigned seed;
};

static size_t make_message(uint64_t *words, unsigned round) {
    size_t count = 1 + round % MOST_WORDS;
    for (size_t i = 0; i < count; i++)
        words[i] = round + i;
    return count * sizeof *words;
}

static bool put(struct side *side, unsigned round) {
    uint64_t words[MOST_WORDS];
    bool fits = ring_put(&side->writer, (struct bytes){words, make_message(words, round)}, 0);
    atomic_thread_fence(memory_order_seq_cst);
    if (ring_must_wake(&side->writer))
        bell_ring(side->bell);
    return fits;
}

/* Awake at first: two threads that must be woken are too slow ever to race. */
static bool await_bell(int bell) {
    struct pollfd watched = {bell, POLLIN, 0};
    for (int polls = 0; polls < 50 && !poll(&watched, 1, 0);)
        polls++;
    return poll(&watched, 1, PATIENCE_MS) == 1 && bell_silence(bell);
}

/* It spins for a random while, so that it often goes to sleep just as the message comes. */
static bool take(struct side *side, unsigned round) {
    for (int looks = rand_r(&side->seed) % 3000; looks && !ring_peek(&side->reader, 0);)
        looks--;
    while (!ring_peek(&side->reader, 0)) {
        ring_ask_for_bell(&side->reader);
        if (!ring_peek(&side->reader, 0) && !await_bell(side->bell))
            return false;
    }
    uint64_t expected[MOST_WORDS], words[MOST_WORDS];
    size_t size = make_message(expected, round);
    if (ring_peek(&side->reader, 0) != size)
        return false;
    ring_take(&side->reader, words, size);
    return memcmp(words, expected, size) == 0;
}

static void *echo(void *side) {
    for (unsigned round = 0; round < ROUNDS; round++)
        if (!take(side, round) || !put(side, round))
            return side;
    return NULL;
}

static void no_wake_up_is_lost(void **state) {
    (void)state;
    static struct ring_pair pair;
    static struct side client = {
        .writer.ring = &pair.jobs, .reader.ring = &pair.replies, .seed = 1};
    static struct side daemon = {
        .writer.ring = &pair.replies, .reader.ring = &pair.jobs, .seed = 2};
    int bell[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, bell), 0);
    client.bell = bell[0];
    daemon.bell = bell[1];
    pthread_t thread;
    pthread_create(&thread, NULL, echo, &daemon);
    for (unsigned round = 0; round < ROUNDS; round++)
        assert_true(put(&client, round) && take(&client, round));
    void *verdict;
    pthread_join(thread, &verdict);
    assert_null(verdict);
    close(bell[1]);
    while (bell_silence(bell[0]))
        continue;
    close(bell[0]);
}

/* Waits that each end after `length`, with a look every microsecond. Returns the looks that kept
 * the processor. */
static unsigned count_kept(struct spinner *spinner, unsigned waits, uint64_t length) {
    static uint64_t now = SECONDS;
    unsigned kept = 0;
    for (; waits; waits--, spinner_end_wait(spinner))
        for (uint64_t end = now + length; now < end; now += MICROSECONDS)
            kept += spinner_keeps(spinner, now);
    return kept;
}

static void a_spinner_keeps_the_processor_only_while_that_pays(void **state) {
    (void)state;
    struct spinner spinner = {0};
    assert_in_range(count_kept(&spinner, 1000, 5 * MICROSECONDS), 4950, 4990);
    assert_in_range(count_kept(&spinner, 10000, 30 * MICROSECONDS), 1, 1000);
    count_kept(&spinner, MOST_WAITS_THAT_YIELD, 5 * MICROSECONDS);
    assert_in_range(count_kept(&spinner, 1000, 5 * MICROSECONDS), 4950, 4990);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_wake_up_is_lost),
        cmocka_unit_test(a_spinner_keeps_the_processor_only_while_that_pays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
