#include "client/ctl/stream/array_job.h"

#include "client/ctl/base/scope.h"

struct array_job copy_job(const struct array *output, const struct array *input) {
    return (struct array_job){input->name, .input = input, .output = output};
}

struct array_job convert_job(gpujob_job job, const struct array *output,
                             const struct array *input) {
    job.kind = GPUJOB_CONVERT;
    return (struct array_job){input->name, job, .input = input, .output = output};
}

struct array_job fill_job(gpujob_job job, const struct array *output, uint64_t count) {
    struct array *filled = scope_allocate(1, sizeof *filled);
    *filled = *output;
    filled->shape = shape_of_vector(count ? (count - 1) * job.stride + 1 : 0);
    return (struct array_job){output->name, job, .output = filled};
}

/* Checkpoints keep packed codes in integers of other types. */
static const struct array *as_bytes(const struct array *codes) {
    struct array *bytes = scope_allocate(1, sizeof *bytes);
    *bytes = *codes;
    bytes->type = GPUJOB_U8;
    bytes->shape = shape_of_vector(array_bytes(codes));
    return bytes;
}

/* Blocks never cross rows, so the job takes all the values as one row. */
static struct array_job blocks_job(gpujob_job job, const struct array *output,
                                   const struct array *input, const struct array *scales) {
    struct array_job array_job = {input->name, job, input, output, scales};
    const struct array **codes = job.op == GPUJOB_DEQUANTIZE ? &array_job.input : &array_job.output;
    if (job.format != GPUJOB_MXFP8 && job.format != GPUJOB_INT8)
        *codes = as_bytes(*codes);
    return array_job;
}

bool scale_job(struct array_job *array_job, gpujob_job job, const struct array *output,
               const struct array *input, const struct array *scales, struct file *scratch) {
    job.kind = GPUJOB_SCALE;
    if (job.format != GPUJOB_FP8) {
        *array_job = blocks_job(job, output, input, scales);
        return true;
    }
    bool is_matrix = input->shape.rank == 2; /* or else it has one scale */
    job.outer = is_matrix ? input->shape.sizes[0] : 1;
    job.length = is_matrix ? input->shape.sizes[1] : input->shape.count;
    job.inner = 1;
    *array_job = (struct array_job){input->name, job, input, output, scales};
    if (scales->type == GPUJOB_F32)
        return true;
    array_job->aux = array_append(scratch, scales->name, GPUJOB_F32, scales->shape);
    struct array_job widening = convert_job((gpujob_job){0}, array_job->aux, scales);
    return pipeline_run(&widening, 1, NULL);
}
