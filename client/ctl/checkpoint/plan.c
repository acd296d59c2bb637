#include "client/ctl/checkpoint/plan.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/settings.h"

static const char NEED_F32[] = "*e_score_correction_bias *A_log *dt_bias *sinks";

/* T5's output projections give activations that overflow f16. */
static bool needs_f32(const char *name, gpujob_type target) {
    return matches_one_of(NEED_F32, name) ||
           (target == GPUJOB_F16 && matches("*DenseReluDense.wo.weight", name));
}

static const char *reason_not_to_cast(const struct tensor_step *step,
                                      const struct options *options) {
    gpujob_type type = step->tensor->array.type, target = options->to;
    bool is_float = gpujob_type_is_float(type);
    if (type == target)
        return "already of that type";
    if (is_named_outright(step->label, options->only))
        return NULL;
    if (gpujob_type_is_float(target) && !is_float)
        return "integer or bool";
    if (!gpujob_type_is_float(target) && !options->only.count && (is_float || type == GPUJOB_BOOL))
        return "not integers; --only converts them";
    bool narrows = gpujob_type_size(target) < sizeof(float) &&
                   gpujob_type_size(target) <= gpujob_type_size(type);
    if (narrows && needs_f32(step->tensor->name, target))
        return "the model needs their precision";
    return NULL;
}

struct model_plan plan_create(struct model *model, const struct options *options) {
    struct tensor_step *steps = scope_allocate(model->tensor_count, sizeof *steps);
    for (size_t i = 0; i < model->tensor_count; i++) {
        const char *label = model_label(model, model->tensors[i]->name);
        steps[i] =
            (struct tensor_step){model->tensors[i], label, .is_chosen = is_chosen(label, options)};
    }
    return (struct model_plan){model, options, scheme_of(options->scale), steps,
                               .end = steps + model->tensor_count};
}

static bool plan_model(struct model_plan *plan, bool is_main) {
    if (((plan->model->folder || plan->scheme) && !settings_read(plan->model)) ||
        !plan_dequantization(plan))
        return false;
    if (plan->scheme)
        return plan_quantization(plan, is_main);
    for (struct tensor_step *step = plan->steps; step < plan->end && !plan->dequantizes; step++)
        if (!keep_unchosen(step) && !(step->reason = reason_not_to_cast(step, plan->options)))
            step->action = ACTION_CAST;
    return true;
}

static uint64_t element_count(const struct model *model) {
    uint64_t count = 0;
    for (size_t i = 0; i < model->tensor_count; i++)
        count += model->tensors[i]->array.shape.count;
    return count;
}

bool plan_target_prevails(const struct model_plan *plan) {
    uint64_t in_target = 0, in_others = 0;
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        const struct array *array = &step->tensor->array;
        if (step_converts(step) || array->type == plan->options->to)
            in_target += array->shape.count;
        else if (gpujob_type_is_float(array->type) && step->action == ACTION_KEEP)
            in_others += array->shape.count;
    }
    return in_target >= in_others;
}

/* Weights that already have the type are what was asked for. Of the rest, the largest tensor says
 * best why nothing happens. */
static bool check_something_changes(const struct checkpoint *checkpoint,
                                    const struct model_plan *plans) {
    const struct tensor_step *largest = NULL;
    for (const struct model_plan *plan = plans; plan < plans + checkpoint->model_count; plan++) {
        for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
            if (step_converts(step))
                return true;
            if (step->is_chosen &&
                (!largest || step->tensor->array.shape.count > largest->tensor->array.shape.count))
                largest = step;
        }
    }
    if (!largest)
        return refuse("%s: nothing would change, since no tensor is chosen", checkpoint->path);
    return (!plans->scheme && !largest->tensor->unknown_type &&
            largest->tensor->array.type == plans->options->to) ||
           refuse("%s: nothing would change, since every tensor is left alone, such as %s (%s)%s",
                  checkpoint->path, largest->label, largest->reason,
                  plans->scheme ? "; name a linear layer's weight in full with --only" : "");
}

/* Whoever asks for a float model in i8 means its weights, not a table such as position_ids. */
static bool check_weights_are_meant(const struct model_plan *plan) {
    const struct options *options = plan->options;
    bool to_bytes = options->to == GPUJOB_I8 || options->to == GPUJOB_U8;
    return !to_bytes || !plan->model->folder || options->only.count || plan->scheme ||
           plan_target_prevails(plan) ||
           refuse("%s: its weights are floats, which a cast to %s leaves alone; quantize them with "
                  "--to w8a8, or name the tensors to cast with --only",
                  plan->model->path, gpujob_type_name(options->to));
}

struct model_plan *plan_conversion(struct checkpoint *checkpoint, const struct options *options) {
    if (!check_scale_is_chosen(options->scale, options->to) ||
        !checkpoint_check_patterns(checkpoint, options->only, options->except))
        return NULL;
    size_t largest = 0;
    for (size_t i = 1; i < checkpoint->model_count; i++)
        if (element_count(&checkpoint->models[i]) > element_count(&checkpoint->models[largest]))
            largest = i;
    struct model_plan *plans = scope_allocate(checkpoint->model_count, sizeof *plans);
    for (size_t i = 0; i < checkpoint->model_count; i++) {
        plans[i] = plan_create(&checkpoint->models[i], options);
        if (!plan_model(&plans[i], i == largest))
            return NULL;
    }
    bool is_sound =
        check_something_changes(checkpoint, plans) && check_weights_are_meant(&plans[largest]);
    return is_sound ? plans : NULL;
}
