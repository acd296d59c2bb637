#include "client/ctl/stream/works.h"

#include "client/ctl/base/scope.h"

struct work copy_work(const struct array *output, const struct array *input) {
    return (struct work){input->name, .input = input, .output = output};
}

struct work convert_work(gpujob_job job, const struct array *output, const struct array *input) {
    job.kind = GPUJOB_CONVERT;
    return (struct work){input->name, job, .input = input, .output = output};
}

struct work fill_work(gpujob_job job, const struct array *output, uint64_t count) {
    struct array *filled = scope_allocate(1, sizeof *filled);
    *filled = *output;
    filled->shape = shape_of_vector(count ? (count - 1) * job.stride + 1 : 0);
    return (struct work){output->name, job, .output = filled};
}

bool scale_work(struct work *work, gpujob_job job, const struct array *output,
                const struct array *input, const struct array *scales, struct file *scratch) {
    job.kind = GPUJOB_SCALE;
    bool is_matrix = input->shape.rank == 2; /* or else it has one scale */
    job.outer = is_matrix ? input->shape.sizes[0] : 1;
    job.length = is_matrix ? input->shape.sizes[1] : input->shape.count;
    job.inner = 1;
    *work = (struct work){input->name, job, input, output, scales};
    if (scales->type == GPUJOB_F32)
        return true;
    work->aux = array_append(scratch, scales->name, GPUJOB_F32, scales->shape);
    struct work widening = convert_work((gpujob_job){0}, work->aux, scales);
    return pipeline_run(&widening, 1, NULL);
}
