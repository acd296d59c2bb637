/* worker NUMBER [SEED...]: adds to the named buffer "totals" until SIGTERM, as a careful client
 * would: it retries what did not run, and gives up on anything else. workers.py audits the buffer.
 *
 * Each job adds its term to a mark of its own and to the first few shared cells, or to all of them.
 * Odd workers send their small jobs inline, so that those can go together. After each round the
 * worker prints how many of its jobs have been acknowledged. In each of the first rounds, one job's
 * first attempt carries a SEED, which orders a fault of gpujobd-test. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpujob.h"

enum { SHARED = 20000, FEW = 8, MARKS = 1 << 17, ROUND = 8, LARGE_EVERY = 32 };
enum { TERMS = 100, PATIENCE_MS = 60000, PAUSE_US = 2000 };

static volatile sig_atomic_t stopping;
static gpujob *connection;
static gpujob_array totals;
static int32_t (*indices)[1 + SHARED]; /* in a host buffer: a row for each job of a round */

static void stop(int number) { stopping = number; }

static void give_up(const char *what, const gpujob_result *result) {
    fprintf(stderr, "worker: %s: %s, %s: %s\n", what, gpujob_status_name(result->status),
            gpujob_effect_name(result->effect), result->message);
    exit(EXIT_FAILURE);
}

static bool is_outage(gpujob_status status) {
    return status == GPUJOB_DEVICE_ERROR || status == GPUJOB_DISCONNECTED ||
           status == GPUJOB_NO_DAEMON || status == GPUJOB_RECOVERING || status == GPUJOB_LIMIT ||
           status == GPUJOB_INPUT_FAILED || status == GPUJOB_CANCELLED;
}

static bool must_retry(const char *what, gpujob_status status) {
    if (status && !is_outage(status))
        give_up(what, gpujob_error());
    if (status)
        usleep(PAUSE_US);
    return status;
}

static void set_up(void) {
    gpujob_buffer *named, *host;
    gpujob_options options = {.timeout_ms = PATIENCE_MS};
    while (must_retry("connect", gpujob_connect(&connection, &options)))
        ;
    while (must_retry("open", gpujob_named_open(connection, "totals", &named)))
        ;
    while (must_retry("attach", gpujob_host_buffer(connection, ROUND * sizeof *indices, &host)))
        ;
    totals = gpujob_slice(named, GPUJOB_F64, 0, gpujob_buffer_bytes(named) / sizeof(double));
    indices = gpujob_buffer_data(host);
    for (int row = 0; row < ROUND; row++)
        for (int cell = 0; cell < SHARED; cell++)
            indices[row][1 + cell] = cell;
}

/* No sum of these is exact in f64, and those of the small jobs span more bits than two hold. */
static double term(int worker, int number) {
    int exponent = number % LARGE_EVERY ? (7 * number + worker) % 41 * 4 - 80 : 0;
    return ldexp((number % 2 ? -1 : 1) * (1 + number % 96) / 97.0, exponent);
}

static gpujob_job prepare_update(int worker, int number) {
    int32_t *row = indices[number % ROUND];
    row[0] = SHARED + worker * MARKS + number;
    uint64_t count = 1 + (number % LARGE_EVERY ? FEW : SHARED);
    static int32_t plain_rows[ROUND][1 + FEW];
    if (worker % 2 && count == 1 + FEW)
        row = memcpy(plain_rows[number % ROUND], row, sizeof *plain_rows);
    return gpujob_prepare_atomic(GPUJOB_ADD, totals, gpujob_plain(row, GPUJOB_I32, count),
                                 gpujob_real(term(worker, number)));
}

/* Returns how many of the jobs did not run, and leaves those at the front. */
static size_t attempt(gpujob_job *jobs, size_t count) {
    bool ran[ROUND] = {false};
    size_t submitted = 0, collected, left = 0;
    for (size_t i = 0; i < count; i++)
        jobs[i].tag = i;
    must_retry("submit", gpujob_submit(connection, jobs, count, PATIENCE_MS, &submitted));
    for (size_t i = 0; i < submitted; i++) {
        gpujob_result result;
        if (gpujob_wait(connection, &result, 1, PATIENCE_MS, &collected))
            give_up("wait", gpujob_error());
        if (result.status && (!is_outage(result.status) || result.effect != GPUJOB_DID_NOT_RUN))
            give_up("update", &result);
        ran[result.tag] = !result.status;
    }
    for (size_t i = 0; i < count; i++) {
        jobs[i].seed = 0;
        if (!ran[i])
            jobs[left++] = jobs[i];
    }
    return left;
}

static void check_a_sum(int first) {
    double terms[TERMS], sum = -1;
    for (int i = 0; i < TERMS; i++)
        terms[i] = first + i;
    gpujob_status status = gpujob_reduce(connection, GPUJOB_SUM, gpujob_plain(&sum, GPUJOB_F64, 1),
                                         gpujob_plain(terms, GPUJOB_F64, TERMS));
    if (!must_retry("sum", status) && 2 * sum != TERMS * (terms[0] + terms[TERMS - 1])) {
        fprintf(stderr, "worker: the sum from %d came out as %.17g\n", first, sum);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc < 2)
        return EXIT_FAILURE;
    int worker = (int)strtol(argv[1], NULL, 10);
    char **seeds = &argv[2];
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
    set_up();
    for (int done = 0; !stopping && done < MARKS; done += ROUND) {
        gpujob_job jobs[ROUND];
        for (int i = 0; i < ROUND; i++)
            jobs[i] = prepare_update(worker, done + i);
        if (*seeds)
            jobs[0].seed = strtoull(*seeds++, NULL, 10);
        for (size_t left = ROUND; left; usleep(PAUSE_US))
            left = attempt(jobs, left);
        dprintf(STDOUT_FILENO, "%d\n", done + ROUND);
        check_a_sum(done);
    }
    gpujob_close(connection);
    return EXIT_SUCCESS;
}
