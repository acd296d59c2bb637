/* A quantized model goes back to a wide type whole or not at all: what is left of a quantization
 * gives the weights another meaning, and a cast would round its scales. */
#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/plan.h"
#include "client/ctl/checkpoint/settings.h"

/* They belong to quantized weights, and mean nothing beside wide ones. */
static const char *const COMPANION_SIBLINGS[] = {
    "input_scale",  "input_scale_ub", "input_zero_point", "input_global_scale", "activation_scale",
    "output_scale", "scale_input",    "qscale_act",       "comfy_quant"};
static const char *const COMPANION_SUFFIXES[] = {"_input_scale", "_activation_scale"};
static const char CACHE_SCALES[] = "[qkv]_scale kv_scale prob_scale [qkv]_zero_point";

/* The last parts of names that only a quantized model has. */
static const char QUANTIZATION_STATE[] =
    "weight_scale weight_scale_2 *_scale_inv weight_global_scale weight_zero_point weight_packed "
    "weight_g_idx qweight qzeros *pre_quant_scale comfy_quant quant_map bitsandbytes__* SCB W_q "
    "trellis *_proj_blocks";

static void drop(struct model_plan *plan, const struct tensor *tensor) {
    if (tensor)
        plan->steps[model_position(plan->model, tensor)].action = ACTION_DROP;
}

static void drop_companions(struct model_plan *plan, const struct scaled_tensor *scaled) {
    const char *name = scaled->codes->name;
    drop(plan, scaled->scales);
    drop(plan, scaled->global_scale);
    drop(plan, scaled->stored_shape);
    for (size_t i = 0; i < COUNT_OF(COMPANION_SIBLINGS); i++)
        drop(plan, model_find_sibling(plan->model, name, COMPANION_SIBLINGS[i]));
    for (size_t i = 0; i < COUNT_OF(COMPANION_SUFFIXES); i++)
        drop(plan, model_find(plan->model, scope_print("%s%s", name, COMPANION_SUFFIXES[i])));
}

static bool find_scales(struct model_plan *plan) {
    for (struct tensor_step *step = plan->steps; step < plan->end; step++) {
        if (!scaled_find(plan->model, step->tensor, &step->scaled))
            return false;
        if (!step->scaled.scales)
            continue;
        plan->dequantizes = true;
        step->action = ACTION_DEQUANTIZE;
        drop_companions(plan, &step->scaled);
    }
    return true;
}

static bool check_options(const struct model_plan *plan) {
    const struct options *options = plan->options;
    const char *path = plan->model->path;
    if (plan->scheme || !gpujob_type_is_float(options->to) || is_fp8(options->to))
        return refuse("%s is already quantized; convert it to bf16, f16, f32 or f64 first", path);
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++)
        if (step->action != ACTION_KEEP && !step->is_chosen)
            return refuse("%s: its quantized tensors go back to a wide type all together; read one "
                          "with %s:NAME",
                          path, path);
    return true;
}

/* The scales of a quantized key and value cache, and ComfyUI's mark on a whole file. */
static bool is_marker(const struct tensor *tensor) {
    const char *last = last_part_of(tensor->name);
    return (tensor->array.shape.count == 1 && matches_one_of(CACHE_SCALES, last)) ||
           strcmp(last, "scaled_fp8") == 0;
}

static bool plan_the_rest(struct model_plan *plan) {
    for (struct tensor_step *step = plan->steps; step < plan->end; step++) {
        const struct array *array = &step->tensor->array;
        if (step->action != ACTION_KEEP)
            continue;
        if (is_marker(step->tensor))
            step->action = ACTION_DROP;
        else if (keep_unchosen(step))
            continue;
        else if (!is_fp8(array->type))
            step->reason = "not quantized";
        else if (array->shape.rank > 1)
            return refuse("%s: its scales are missing, though other tensors have theirs",
                          array->name);
        else
            step->action = ACTION_CAST;
    }
    return true;
}

/* Tables of positions, which may lie beside a model's own scales, are wider. */
static bool has_type_of_codes(const struct tensor *tensor) {
    gpujob_type type = tensor->array.type;
    return tensor->array.shape.rank > 1 && !tensor->unknown_type &&
           (is_fp8(type) ||
            (!gpujob_type_is_float(type) && type != GPUJOB_BOOL && gpujob_type_size(type) <= 2));
}

/* A tensor that is not undone, and shows that the model is quantized; NULL if there is none. */
static const struct tensor_step *find_remnant(const struct model_plan *plan) {
    json_t *scaled_modules = scope_json(json_object());
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        const char *last = last_part_of(step->tensor->name);
        if (step->action != ACTION_KEEP)
            continue;
        if (matches_one_of(QUANTIZATION_STATE, last))
            return step;
        if (strstr(last, "scale"))
            json_object_set_new(scaled_modules, module_of(step->tensor->name), json_true());
    }
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        const struct tensor *tensor = step->tensor;
        if (step->action != ACTION_KEEP || !(may_be_codes(tensor) || has_type_of_codes(tensor)))
            continue;
        if ((plan->dequantizes && matches("*.weight", tensor->name)) ||
            json_object_get(scaled_modules, module_of(tensor->name)) ||
            json_object_get(scaled_modules, tensor->name))
            return step;
    }
    return NULL;
}

/* --only may cast some tensors of a model that stays quantized, but no scales unless by name. */
static bool casts_around_quantization(const struct model_plan *plan) {
    const struct options *options = plan->options;
    if (plan->dequantizes || !options->only.count || plan->scheme)
        return false;
    for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
        const char *last = last_part_of(step->tensor->name);
        bool is_state = matches_one_of(QUANTIZATION_STATE, last) || strstr(last, "scale") ||
                        strstr(last, "absmax") || may_be_codes(step->tensor);
        if (is_state && step->is_chosen && !is_named_outright(step->label, options->only))
            return false;
    }
    return true;
}

static bool check_nothing_remains(const struct model_plan *plan) {
    const struct model *model = plan->model;
    if (casts_around_quantization(plan))
        return true;
    if (!plan->dequantizes && model->folder && settings_say_quantized(model))
        return refuse("%s is quantized (%s), in a layout that is not read; undo it with the tool "
                      "that made it, or cast its other tensors with --only",
                      model->path, settings_method(model));
    const struct tensor_step *remnant =
        plan->options->scale == SCALE_NONE ? NULL : find_remnant(plan);
    return !remnant || refuse("%s: shows that the model is quantized in a layout that is not read, "
                              "so it cannot be converted whole; use the tool that made it",
                              remnant->tensor->array.name);
}

bool plan_dequantization(struct model_plan *plan) {
    return (plan->options->scale == SCALE_NONE || find_scales(plan)) &&
           (!plan->dequantizes || (check_options(plan) && plan_the_rest(plan))) &&
           check_nothing_remains(plan);
}
