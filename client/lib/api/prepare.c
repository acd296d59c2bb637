/* Jobs with their defaults, and the calls that prepare and run one. */
#include <inttypes.h>
#include <math.h>

#include "client/lib/base/result.h"
#include "client/lib/job/checked_job.h"

gpujob_job gpujob_prepare_convert(gpujob_array output, gpujob_array input) {
    return (gpujob_job){.kind = GPUJOB_CONVERT, .input = input, .output = output};
}

gpujob_job gpujob_prepare_fill(gpujob_array output, gpujob_array value) {
    return (gpujob_job){.kind = GPUJOB_FILL, .input = value, .output = output};
}

gpujob_job gpujob_prepare_reduce(gpujob_op op, gpujob_array output, gpujob_array input) {
    return (gpujob_job){.kind = GPUJOB_REDUCE, .op = op, .input = input, .output = output};
}

gpujob_job gpujob_prepare_reduce_pairs(gpujob_op op, gpujob_array output, gpujob_array a,
                                       gpujob_array b) {
    return (gpujob_job){.kind = GPUJOB_REDUCE, .op = op, .input = a, .output = output, .aux = b};
}

gpujob_job gpujob_prepare_atomic(gpujob_op op, gpujob_array target, gpujob_array index,
                                 gpujob_array values) {
    return (gpujob_job){
        .kind = GPUJOB_ATOMIC, .op = op, .input = values, .output = target, .index = index};
}

gpujob_job gpujob_prepare_bin(gpujob_op op, gpujob_array target, gpujob_array coordinates,
                              const gpujob_bin_axis *axes, size_t axis_count, gpujob_array values) {
    gpujob_job job = gpujob_prepare_atomic(op, target, coordinates, values);
    job.flags = GPUJOB_BIN;
    job.aux = gpujob_plain(axes, GPUJOB_F64, axis_count * (sizeof *axes / sizeof(double)));
    return job;
}

gpujob_job gpujob_prepare_scale(gpujob_op op, gpujob_array output, gpujob_array input,
                                gpujob_array scales, uint64_t rows, uint64_t columns) {
    return (gpujob_job){.kind = GPUJOB_SCALE,
                        .op = op,
                        .input = input,
                        .output = output,
                        .aux = scales,
                        .outer = rows,
                        .length = columns,
                        .inner = 1};
}

/* The largest scale times the largest code. Two roundings, as in compressed-tensors. */
gpujob_array gpujob_global_scale(float largest) {
    float scale = 1 / largest * (448 * 6);
    uint32_t bits;
    scale = isnormal(scale) ? scale : 1;
    memcpy(&bits, &scale, sizeof bits);
    return gpujob_scalar(GPUJOB_F32, bits);
}

static gpujob_status run(gpujob *connection, gpujob_job job) {
    return gpujob_run(connection, &job, NULL);
}

gpujob_status gpujob_convert(gpujob *connection, gpujob_array output, gpujob_array input) {
    return run(connection, gpujob_prepare_convert(output, input));
}

gpujob_status gpujob_fill(gpujob *connection, gpujob_array output, gpujob_array value) {
    return run(connection, gpujob_prepare_fill(output, value));
}

gpujob_status gpujob_reduce(gpujob *connection, gpujob_op op, gpujob_array output,
                            gpujob_array input) {
    return run(connection, gpujob_prepare_reduce(op, output, input));
}

gpujob_status gpujob_atomic(gpujob *connection, gpujob_op op, gpujob_array target,
                            gpujob_array index, gpujob_array values) {
    return run(connection, gpujob_prepare_atomic(op, target, index, values));
}

/* Whether array_as_words can take it. */
static bool has_sane_size(const gpujob_array *array) {
    return array->type > GPUJOB_NO_TYPE && (int)array->type < TYPE_END &&
           (array->count | array->offset) >> 60 == 0;
}

gpujob_status gpujob_copy(gpujob *connection, gpujob_array output, gpujob_array input) {
    if (!has_sane_size(&output) || !has_sane_size(&input))
        return gpujob_convert(connection, output, input); /* which words the refusal */
    if (array_bytes(output) != array_bytes(input))
        return report_invalid("cannot copy %" PRIu64 " bytes into an array of %" PRIu64,
                              array_bytes(input), array_bytes(output));
    unsigned width = MIN(type_size((int)output.type), type_size((int)input.type));
    return gpujob_convert(connection, array_as_words(output, width), array_as_words(input, width));
}
