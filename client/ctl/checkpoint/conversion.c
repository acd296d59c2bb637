#include "client/ctl/checkpoint/conversion.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/folder.h"
#include "client/ctl/checkpoint/report.h"
#include "client/ctl/checkpoint/settings.h"
#include "client/ctl/format/foreign.h"
#include "client/ctl/stream/array_job.h"
#include "client/ctl/stream/reduction.h"

#include <math.h>

/* The jobs that fill the new shards, which run as one pipeline. */
struct model_conversion {
    const struct options *options;
    const struct scheme *scheme;
    const struct output *output;
    struct array_job *array_jobs;
    size_t array_job_count;
    struct file scratch;
};

static size_t array_jobs_in(const struct tensor_step *steps, size_t count) {
    size_t array_jobs = 0;
    for (const struct tensor_step *step = steps; step < steps + count; step++)
        array_jobs += larger(larger(step->matrix_count, step->scaled.matrix_count), 1);
    return array_jobs;
}

/* The tensors that a step writes. Returns how many. */
static size_t describe_step(const struct model_conversion *conversion,
                            const struct tensor_step *step, struct tensor *tensors) {
    size_t count = 0;
    for (size_t i = 0; i < step->matrix_count; i++)
        count += scheme_describe(conversion->scheme, &step->matrices[i].tensor, tensors + count);
    if (step->action == ACTION_QUANTIZE || step->action == ACTION_DROP)
        return count;
    *tensors = *step->tensor;
    if (step->action == ACTION_DEQUANTIZE) {
        tensors->name = step->scaled.name;
        tensors->array.shape = step->scaled.shape;
    }
    if (step_converts(step))
        tensors->array.type = conversion->options->to;
    return 1;
}

static bool add_jobs(struct model_conversion *conversion, const struct tensor_step *step,
                     const struct tensor *written, size_t count) {
    gpujob_job job = options_job(conversion->options);
    struct array_job *array_jobs = conversion->array_jobs + conversion->array_job_count;
    conversion->array_job_count += step->action == ACTION_DROP ? 0 : array_jobs_in(step, 1);
    if (step->action == ACTION_DEQUANTIZE)
        return scaled_jobs(&step->scaled, array_jobs, job, &written->array, &conversion->scratch);
    if (step->action == ACTION_CAST)
        *array_jobs = convert_job(job, &written->array, &step->tensor->array);
    if (step->action == ACTION_KEEP)
        *array_jobs = copy_job(&written->array, &step->tensor->array);
    job.flags = conversion->options->no_search ? GPUJOB_NO_SEARCH : 0;
    for (size_t i = 0; i < step->matrix_count; i++)
        if (!scheme_job(conversion->scheme, &array_jobs[i], job,
                        written + i * (count / step->matrix_count), &step->matrices[i],
                        &conversion->scratch))
            return false;
    return true;
}

static bool start_shard(struct model_conversion *conversion, const struct model_plan *plan,
                        const struct tensor_step *steps, const struct shard *old,
                        struct shard *new) {
    size_t count = old->contents.count, *starts = scope_allocate(count + 1, sizeof *starts);
    struct tensor *tensors =
        scope_allocate(SCHEME_MAX_TENSORS * array_jobs_in(steps, count), sizeof *tensors);
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + describe_step(conversion, &steps[i], tensors + starts[i]);
    *new = (struct shard){
        old->name, {conversion->output->file, old->contents.metadata, tensors, starts[count]}};
    if (plan->dequantizes)
        settings_remove_quantization(new->contents.metadata);
    /* It held only scales. No index could list it, so it would look like other weights. */
    if (new->contents.count == 0 && plan->model->index)
        return true;
    const struct folder *folder = plan->model->folder;
    if ((folder && !folder_add_shard(conversion->output, folder, new)) ||
        !safetensors_write_header(&new->contents))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_jobs(conversion, &steps[i], tensors + starts[i], starts[i + 1] - starts[i]))
            return false;
    return true;
}

/* A global scale follows from the largest magnitude of all the matrices that share it. A value that
 * is not finite fails later, where it can be named. */
static bool find_largest(const struct model_plan *plan, struct file *scratch) {
    const struct tensor_step *end = plan->steps + plan->model->tensor_count;
    size_t most = array_jobs_in(plan->steps, plan->model->tensor_count), count = 0;
    struct weight **weights = scope_allocate(most, sizeof(struct weight *));
    struct array_reduction *reductions = scope_allocate(most, sizeof *reductions);
    for (const struct tensor_step *step = plan->steps; step < end; step++) {
        for (size_t i = 0; i < step->matrix_count && step->matrices[i].fusion; i++, count++) {
            const struct array *matrix = &(weights[count] = &step->matrices[i])->tensor.array;
            reductions[count] = (struct array_reduction){
                matrix,
                .output = array_append(scratch, matrix->name, GPUJOB_F32, shape_of_vector(1)),
                .extents = {1, matrix->shape.count, 1}};
        }
    }
    gpujob_job job = {.op = GPUJOB_ABSMAX, .overflow = GPUJOB_OVERFLOW_IEEE};
    if (!reduce_arrays(job, reductions, count, NULL))
        return false;
    json_t *largest = scope_json(json_object());
    for (size_t i = 0; i < count; i++) {
        float own = 0;
        if (!array_read(reductions[i].output, 0, 1, &own))
            return false;
        if (isfinite(own) && own > json_real_value(json_object_get(largest, weights[i]->fusion)))
            json_object_set_new(largest, weights[i]->fusion, json_real(own));
    }
    for (size_t i = 0; i < count; i++)
        weights[i]->largest = (float)json_real_value(json_object_get(largest, weights[i]->fusion));
    return true;
}

static bool start_model(struct model_conversion *conversion, const struct model_plan *plan) {
    const struct model *model = plan->model;
    const struct tensor_step *steps = plan->steps;
    struct shard *shards = scope_allocate(model->shard_count, sizeof *shards);
    for (size_t i = 0; i < model->shard_count; steps += model->shards[i++].contents.count)
        if (!start_shard(conversion, plan, steps, &model->shards[i], &shards[i]))
            return false;
    return !model->index || folder_add_index(conversion->output, model, shards);
}

static bool write_shards(const struct output *output, const struct model_plan *plans, size_t count,
                         gpujob_result *tallies) {
    struct model_conversion conversion = {plans->options, scheme_of(plans->options->scale),
                                          .output = output};
    size_t array_jobs = 0;
    for (size_t i = 0; i < count; i++)
        array_jobs += array_jobs_in(plans[i].steps, plans[i].model->tensor_count);
    conversion.array_jobs = scope_allocate(array_jobs, sizeof *conversion.array_jobs);
    if (!file_scratch(&conversion.scratch, 0))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!find_largest(&plans[i], &conversion.scratch) || !start_model(&conversion, &plans[i]))
            return false;
    return pipeline_run(conversion.array_jobs, conversion.array_job_count, tallies);
}

static bool check_output(const struct checkpoint *checkpoint, const char *path) {
    bool is_file = path && !is_named(path) && has_extension(path, ".safetensors");
    const char *input = checkpoint->path;
    if (checkpoint->folders)
        return (!is_standard_output(path) && !is_named(path) && !promises_array_format(path)) ||
               misuse("%s is a model folder, and needs -o FOLDER; for one tensor, read %s:NAME",
                      input, input);
    if (!checkpoint->models->settings_folder)
        return is_file || misuse("a matrix and its scales need -o FILE.safetensors");
    return is_file ||
           misuse("%s is a checkpoint, and needs -o FILE.safetensors; for one tensor, read %s:NAME",
                  input, input);
}

bool checkpoint_convert(struct checkpoint *checkpoint, const struct options *options) {
    gpujob_result tallies = {0};
    const struct model_plan *plans =
        check_output(checkpoint, options->output) ? plan_conversion(checkpoint, options) : NULL;
    if (!plans)
        return false;
    struct output *output = checkpoint->folders ? output_create_folder(options->output)
                                                : output_create_file(options->output, UINT64_MAX);
    if (!output || !folder_add_subfolders(output, checkpoint) ||
        !write_shards(output, plans, checkpoint->model_count, &tallies) ||
        !folder_add_other_files(output, checkpoint, plans) || !output_commit(output))
        return false;
    report_conversion(plans, checkpoint->model_count, &tallies);
    return true;
}
