/* Small adds from several processes into the named f64 buffer "crowded". Afterwards each process
 * takes away all that it added, so exact totals end as they began.
 * usage: crowded_jobs PROCESSES IN_FLIGHT SECONDS */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpujob.h"
#include "tests/bench/workers.h"

enum { MOST_IN_FLIGHT = 256, UPDATES = 64 };

static gpujob_job jobs[MOST_IN_FLIGHT];
static double values[MOST_IN_FLIGHT][UPDATES];
static int64_t indices[MOST_IN_FLIGHT][UPDATES];
static uint64_t runs[MOST_IN_FLIGHT];
static gpujob *connection;
static size_t in_flight;

static void must_succeed(gpujob_status status, const gpujob_result *result) {
    if (status != GPUJOB_OK) {
        fprintf(stderr, "crowded_jobs: %s\n", (result ? result : gpujob_error())->message);
        exit(1);
    }
}

static void add_one_at_a_time(struct stopwatch *stopwatch) {
    do {
        must_succeed(gpujob_run(connection, jobs, NULL), NULL);
        runs[0]++;
    } while (stopwatch_lap(stopwatch, 1));
}

static void add_many_at_a_time(struct stopwatch *stopwatch) {
    static gpujob_result results[MOST_IN_FLIGHT];
    static gpujob_job again[MOST_IN_FLIGHT];
    must_succeed(gpujob_submit(connection, jobs, in_flight, GPUJOB_FOREVER, NULL), NULL);
    bool running = true;
    for (size_t flying = in_flight, done; flying; flying -= running ? 0 : done) {
        must_succeed(gpujob_wait(connection, results, in_flight, GPUJOB_FOREVER, &done), NULL);
        for (size_t i = 0; i < done; i++) {
            must_succeed(results[i].status, &results[i]);
            runs[results[i].tag]++;
            again[i] = jobs[results[i].tag];
        }
        running = running && stopwatch_lap(stopwatch, done);
        if (running)
            must_succeed(gpujob_submit(connection, again, done, GPUJOB_FOREVER, NULL), NULL);
    }
}

/* By powers of two, since only those multiples of a value are exact. */
static void take_away(size_t at) {
    for (int i = 0; i < UPDATES; i++)
        values[at][i] = -values[at][i];
    for (; runs[at]; runs[at] /= 2) {
        if (runs[at] % 2)
            must_succeed(gpujob_run(connection, &jobs[at], NULL), NULL);
        for (int i = 0; i < UPDATES; i++)
            values[at][i] *= 2;
    }
}

static int work(struct stopwatch *stopwatch, int process) {
    gpujob_buffer *buffer;
    must_succeed(gpujob_connect(&connection, NULL), NULL);
    must_succeed(gpujob_named_open(connection, "crowded", &buffer), NULL);
    uint64_t bins = gpujob_buffer_bytes(buffer) / sizeof(double);
    srand48(process);
    for (size_t at = 0; at < in_flight; at++) {
        for (int i = 0; i < UPDATES; i++) {
            values[at][i] = log(1 - drand48()) * cos(2 * M_PI * drand48());
            indices[at][i] = (int64_t)((uint64_t)lrand48() % bins);
        }
        jobs[at] = gpujob_prepare_atomic(GPUJOB_ADD, gpujob_slice(buffer, GPUJOB_F64, 0, bins),
                                         gpujob_plain(indices[at], GPUJOB_I64, UPDATES),
                                         gpujob_plain(values[at], GPUJOB_F64, UPDATES));
        jobs[at].tag = at;
    }
    stopwatch_start(stopwatch);
    (in_flight == 1 ? add_one_at_a_time : add_many_at_a_time)(stopwatch);
    for (size_t at = 0; at < in_flight; at++)
        take_away(at);
    gpujob_close(connection);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    in_flight = strtoul(argv[2], NULL, 10);
    if (!in_flight || in_flight > MOST_IN_FLIGHT)
        return 2;
    return workers_run((int)strtol(argv[1], NULL, 10), strtod(argv[3], NULL), work);
}
