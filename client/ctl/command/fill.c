#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/command/commands.h"
#include "client/ctl/operand/sink.h"
#include "client/ctl/stream/pipeline.h"

#include <inttypes.h>

struct fill_plan {
    gpujob_job job;
    uint64_t offset, count;
    gpujob_result rounding; /* of the one value */
};

static bool check_options(const struct options *options) {
    if (!options->value)
        return misuse("fill needs --value V");
    if (!options->type && !is_named(options->output))
        return misuse("fill needs --type TYPE");
    if (options->shape.sizes && is_named(options->output))
        return misuse("%s has its own shape", options->output);
    return !options->stride.given || options->stride.value > 0 ||
           misuse("--stride must be 1 or more");
}

/* Stochastic rounding differs from element to element, so there the daemon rounds. */
static bool prepare(struct fill_plan *fill, const struct options *options, gpujob_type type) {
    bool rounds_here = options->round != GPUJOB_ROUND_STOCHASTIC || is_bit_pattern(options->value);
    gpujob_job parsing = options_job(options, GPUJOB_FILL);
    parsing.output.type = type;
    parsing.stride = larger(options->stride.value, 1);
    bool exact = true;
    *fill = (struct fill_plan){.job = parsing, .offset = options->offset.value};
    if (!parse_scalar("--value", options->value, parsing, &fill->job.input, &fill->rounding,
                      &exact))
        return false;
    if (rounds_here || exact || fill->rounding.clamped) {
        fill->job.flags = GPUJOB_BITS;
        return true;
    }
    fill->rounding = (gpujob_result){0};
    return parse_scalar("--value", options->value, (gpujob_job){.output.type = GPUJOB_F64},
                        &fill->job.input, NULL, NULL);
}

/* From the first value to the last. */
static uint64_t span_of(const struct fill_plan *fill) {
    return fill->count ? (fill->count - 1) * fill->job.stride + 1 : 0;
}

static bool fit_count(struct fill_plan *fill, const struct options *options, uint64_t size) {
    uint64_t room = fill->offset < size ? parts_of(size - fill->offset, fill->job.stride) : 0;
    fill->count = options->count.given ? options->count.value : room;
    return (fill->count <= room && fill->offset <= size) ||
           refuse("%" PRIu64 " value%s from offset %" PRIu64 " with stride %" PRIu64
                  " would be out of range for %" PRIu64 " elements",
                  fill->count, plural(fill->count), fill->offset, fill->job.stride, size);
}

static bool fill_array(const struct fill_plan *fill, struct array array, gpujob_result *tallies) {
    array.offset += fill->offset * gpujob_type_size(array.type);
    array.shape = shape_of_vector(span_of(fill));
    *tallies = (gpujob_result){.clamped = fill->rounding.clamped * fill->count,
                               .flushed = fill->rounding.flushed * fill->count};
    return pipeline_run_one(fill->job, &array, NULL, tallies);
}

static bool fill_named(const struct options *options) {
    struct array named;
    struct fill_plan fill;
    gpujob_result tallies;
    if (!array_open_named(&named, options->output))
        return false;
    if (options->type && options->type != named.type)
        return refuse("%s holds %s, not %s", named.name, gpujob_type_name(named.type),
                      gpujob_type_name(options->type));
    return prepare(&fill, options, named.type) && fit_count(&fill, options, named.shape.count) &&
           fill_array(&fill, named, &tallies) && report_tallies(&named, options->style, &tallies);
}

/* Without --shape, the new array ends with the last value. */
static bool choose_shape(struct fill_plan *fill, const struct options *options,
                         struct shape *shape) {
    *shape = options->shape;
    if (shape->sizes)
        return fit_count(fill, options, shape->count);
    fill->count = options->count.given ? options->count.value : 1;
    uint64_t size;
    return (!__builtin_mul_overflow(fill->count, fill->job.stride, &size) &&
            !__builtin_add_overflow(fill->offset, span_of(fill), &size) &&
            shape_make(shape, 1, &size)) ||
           refuse("the count, offset and stride make too large an array");
}

static bool fill_new(const struct options *options) {
    struct fill_plan fill;
    struct shape shape;
    struct sink sink;
    gpujob_result tallies;
    return prepare(&fill, options, options->type) && choose_shape(&fill, options, &shape) &&
           sink_open(&sink, options->output, options->type, shape, options->style, NULL) &&
           fill_array(&fill, sink.array, &tallies) && sink_commit(&sink, &tallies);
}

bool run_fill(const struct options *options) {
    return check_options(options) && session_connect(options->endpoint) &&
           (is_named(options->output) ? fill_named(options) : fill_new(options));
}
