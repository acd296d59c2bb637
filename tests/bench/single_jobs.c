/* Times one job at a time through the C library, on operands that the named buffer "sweep" holds.
 * usage: single_jobs plain|host|device|named REPEATS BYTES KIND OP OUTER LENGTH INNER
 *                    [input|output|index|aux TYPE OFFSET COUNT]...
 *
 * It copies the buffer's first BYTES to the given memory, and prints the median seconds as JSON.
 * The last run starts from an output of zeros, and is copied back for the caller to check. */
#include "gpujob.h"
#include "tests/bench/workers.h"

#include <stdio.h>
#include <stdlib.h>

enum { MEMORY = 1, REPEATS, BYTES, KIND, OP, OUTER, LENGTH, INNER, OPERANDS };
enum { ROLE, TYPE, OFFSET, COUNT, OPERAND_WORDS };
enum { FILL_VALUE = 3, FIRST_JOBS = 100 };
static const double WARM_UP_SECONDS = 0.005;

static gpujob *connection;
static gpujob_buffer *shared, *buffer;
static char *plain;

static void require(bool condition, const char *message) {
    if (condition)
        return;
    (void)fprintf(stderr, "single_jobs: %s\n", message);
    exit(1);
}

static void must(gpujob_status status) { require(status == GPUJOB_OK, gpujob_error()->message); }

static uint64_t number(const char *text) { return strtoull(text, NULL, 10); }

static void allocate(const char *memory, uint64_t bytes) {
    if (strcmp(memory, "host") == 0)
        must(gpujob_host_buffer(connection, bytes, &buffer));
    else if (strcmp(memory, "device") == 0)
        must(gpujob_device_buffer(connection, bytes, &buffer));
    else if (strcmp(memory, "named") == 0)
        buffer = shared;
    else
        plain = malloc(bytes);
    require(buffer || plain, "out of memory");
}

static gpujob_array array_at(gpujob_type type, uint64_t offset, uint64_t count) {
    return buffer ? gpujob_slice(buffer, type, offset, count)
                  : gpujob_plain(plain + offset * gpujob_type_size(type), type, count);
}

static gpujob_array operand(char **arguments, const char *role) {
    for (char **words = arguments + OPERANDS; *words; words += OPERAND_WORDS)
        if (strcmp(words[ROLE], role) == 0) {
            gpujob_type type;
            must(gpujob_parse_type(words[TYPE], &type));
            return array_at(type, number(words[OFFSET]), number(words[COUNT]));
        }
    return (gpujob_array){0};
}

static gpujob_op parse_op(const char *name, gpujob_kind kind) {
    gpujob_op op;
    must(gpujob_parse_op(name, kind, &op));
    return op;
}

static gpujob_job prepare(char **arguments) {
    const char *kind = arguments[KIND], *op = arguments[OP];
    gpujob_array input = operand(arguments, "input"), output = operand(arguments, "output");
    uint64_t outer = number(arguments[OUTER]), length = number(arguments[LENGTH]);
    if (strcmp(kind, "convert") == 0)
        return gpujob_prepare_convert(output, input);
    if (strcmp(kind, "fill") == 0)
        return gpujob_prepare_fill(output, gpujob_integer(FILL_VALUE));
    if (strcmp(kind, "atomic") == 0)
        return gpujob_prepare_atomic(parse_op(op, GPUJOB_ATOMIC), output,
                                     operand(arguments, "index"), input);
    gpujob_job job;
    if (strcmp(kind, "scale") == 0) {
        job = gpujob_prepare_scale(GPUJOB_QUANTIZE, output, input, operand(arguments, "aux"), outer,
                                   length);
        job.tile_rows = 1;
        return job;
    }
    job = gpujob_prepare_reduce(parse_op(op, GPUJOB_REDUCE), output, input);
    job.outer = outer;
    job.length = length;
    job.inner = number(arguments[INNER]);
    return job;
}

/* A new connection stays on ZeroMQ until it has been busy, and a large case has few repeats. */
static void leave_zeromq(void) {
    uint8_t byte;
    for (int i = 0; i < FIRST_JOBS; i++)
        must(gpujob_fill(connection, gpujob_plain(&byte, GPUJOB_U8, 1), gpujob_integer(0)));
}

static double median_seconds(const gpujob_job *job, size_t repeats) {
    for (double warm = seconds_now() + WARM_UP_SECONDS; seconds_now() < warm;)
        must(gpujob_run(connection, job, NULL));
    double *times = calloc(repeats, sizeof *times);
    require(times, "out of memory");
    for (size_t i = 0; i < repeats; i++) {
        double start = seconds_now();
        must(gpujob_run(connection, job, NULL));
        times[i] = seconds_now() - start;
    }
    qsort(times, repeats, sizeof *times, ascending);
    double median = times[repeats / 2];
    free(times);
    return median;
}

int main(int argc, char **argv) {
    require(argc > OPERANDS && (argc - OPERANDS) % OPERAND_WORDS == 0, "wrong arguments");
    uint64_t bytes = number(argv[BYTES]);
    must(gpujob_connect(&connection, NULL));
    leave_zeromq();
    must(gpujob_named_open(connection, "sweep", &shared));
    allocate(argv[MEMORY], bytes);
    gpujob_array theirs = gpujob_slice(shared, GPUJOB_U8, 0, bytes);
    gpujob_array ours = array_at(GPUJOB_U8, 0, bytes);
    if (buffer != shared)
        must(gpujob_copy(connection, ours, theirs));

    gpujob_job job = prepare(argv);
    printf("{\"seconds\": %g}\n", median_seconds(&job, number(argv[REPEATS])));
    must(gpujob_fill(connection, job.output, gpujob_integer(0)));
    must(gpujob_run(connection, &job, NULL));
    if (buffer != shared)
        must(gpujob_copy(connection, theirs, ours));
    return 0;
}
