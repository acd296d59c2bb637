#include "client/ctl/checkpoint/conversion.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/folder.h"
#include "client/ctl/checkpoint/report.h"
#include "client/ctl/checkpoint/settings.h"
#include "client/ctl/format/foreign.h"

#include <math.h>

/* What the writing of one model's shards needs. */
struct model_conversion {
    const struct model_plan *plan;
    struct output *output;
    struct pipeline *pipeline; /* of all models */
    json_t *largest;           /* for each fusion, the largest magnitude of its matrices */
};

/* The tensors that a step writes. Returns how many. */
static size_t describe_step(const struct model_plan *plan, const struct tensor_step *step,
                            struct tensor *tensors) {
    size_t count = 0;
    for (size_t i = 0; i < step->matrix_count; i++)
        count += scheme_describe(plan->scheme, &step->matrices[i].tensor, tensors + count);
    if (step->action == ACTION_QUANTIZE || step->action == ACTION_DROP)
        return count;
    *tensors = *step->tensor;
    if (step->action == ACTION_DEQUANTIZE) {
        tensors->name = step->scaled.name;
        tensors->array.shape = step->scaled.shape;
    }
    if (step_converts(step))
        tensors->array.type = plan->options->to;
    return 1;
}

static bool add_jobs(const struct model_conversion *conversion, const struct tensor_step *step,
                     const struct tensor *written, size_t count) {
    const struct model_plan *plan = conversion->plan;
    gpujob_job job = options_job(plan->options, GPUJOB_CONVERT);
    if (step->action == ACTION_DEQUANTIZE)
        return scaled_add_jobs(&step->scaled, conversion->pipeline, job, &written->array);
    if (step->action == ACTION_CAST || step->action == ACTION_KEEP)
        pipeline_add(conversion->pipeline, step->action == ACTION_CAST ? job : COPY_JOB,
                     &written->array, &step->tensor->array);
    job.flags = plan->options->no_search ? GPUJOB_NO_SEARCH : 0;
    for (size_t i = 0; i < step->matrix_count; i++) {
        const struct weight *weight = &step->matrices[i];
        double largest = json_real_value(json_object_get(conversion->largest, weight->fusion));
        if (!scheme_add_job(plan->scheme, conversion->pipeline, job,
                            written + i * (count / step->matrix_count), &weight->tensor.array,
                            (float)largest))
            return false;
    }
    return true;
}

static bool start_shard(const struct model_conversion *conversion, const struct tensor_step *steps,
                        const struct shard *old, struct shard *new) {
    const struct model_plan *plan = conversion->plan;
    size_t count = old->contents.count, *starts = scope_allocate(count + 1, sizeof *starts),
           most = 0;
    for (size_t i = 0; i < count; i++)
        most += larger(SCHEME_MAX_TENSORS * steps[i].matrix_count, 1);
    struct tensor *tensors = scope_allocate(most, sizeof *tensors);
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + describe_step(plan, &steps[i], tensors + starts[i]);
    *new = (struct shard){
        old->name, {conversion->output->file, old->contents.metadata, tensors, starts[count]}};
    if (plan->dequantizes)
        settings_remove_quantization(new->contents.metadata);
    /* It held only scales. No index could list it, so it would look like other weights. */
    if (new->contents.count == 0 && plan->model->index)
        return true;
    const char *name = model_label(plan->model, new->name);
    if ((plan->model->folder && !output_add_shard(conversion->output, name, &new->contents.file)) ||
        !safetensors_write_header(&new->contents))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_jobs(conversion, &steps[i], tensors + starts[i], starts[i + 1] - starts[i]))
            return false;
    return true;
}

/* A global scale follows from the largest magnitude of all the matrices that share it. A value that
 * is not finite fails later, where it can be named. */
static bool find_largest(const struct model_plan *plan, json_t *largest) {
    struct pipeline pipeline = {0};
    gpujob_job job = {GPUJOB_REDUCE, GPUJOB_ABSMAX, .overflow = GPUJOB_OVERFLOW_IEEE};
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        for (size_t i = 0; i < step->matrix_count && step->matrices[i].fusion; i++) {
            job.output = gpujob_plain(&step->matrices[i].largest, GPUJOB_F32, 1);
            pipeline_add(&pipeline, job, NULL, &step->matrices[i].tensor.array);
        }
    }
    if (!pipeline_run(&pipeline, NULL))
        return false;
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        for (size_t i = 0; i < step->matrix_count; i++) {
            const struct weight *weight = &step->matrices[i];
            if (isfinite(weight->largest) &&
                weight->largest > json_real_value(json_object_get(largest, weight->fusion)))
                json_object_set_new(largest, weight->fusion, json_real(weight->largest));
        }
    }
    return true;
}

static bool start_model(const struct model_plan *plan, struct output *output,
                        struct pipeline *pipeline) {
    struct model_conversion conversion = {plan, output, pipeline, scope_json(json_object())};
    const struct model *model = plan->model;
    const struct tensor_step *steps = plan->steps;
    struct shard *shards = scope_allocate(model->shard_count, sizeof *shards);
    if (!find_largest(plan, conversion.largest))
        return false;
    for (size_t i = 0; i < model->shard_count; steps += model->shards[i++].contents.count)
        if (!start_shard(&conversion, steps, &model->shards[i], &shards[i]))
            return false;
    return !model->index || folder_add_index(output, model, shards);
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
    if (!output || !folder_add_subfolders(output, checkpoint))
        return false;
    struct pipeline pipeline = {0};
    for (size_t i = 0; i < checkpoint->model_count; i++)
        if (!start_model(&plans[i], output, &pipeline))
            return false;
    if (!pipeline_run(&pipeline, &tallies) || !folder_add_other_files(output, checkpoint, plans) ||
        !output_commit(output))
        return false;
    report_conversion(plans, checkpoint->model_count, &tallies);
    return true;
}
