/* Chooses the weights to quantize: those that the model's architecture lists, narrowed by --only
 * and --except; or, in a model that is not known, those that --only names. */
#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/experts.h"
#include "client/ctl/checkpoint/layers.h"
#include "client/ctl/checkpoint/plan.h"
#include "client/ctl/checkpoint/settings.h"

/* Their layers are Conv1D, which holds a weight transposed and which no loader gives scales. */
static const char GPT2_TYPES[] = "gpt2 gpt-sw3 openai-gpt imagegpt";

static const char FOR_SERVERS[] =
    "its experts are for vLLM and SGLang, and will not load in transformers";

struct choice {
    struct model_plan *plan;
    const struct architecture *architecture; /* NULL if the model is not known */
    struct layers *layers;
    bool is_one_matrix, is_loaded;
};

static bool is_adapter(const struct model *model) {
    return matches("adapter_model*", model->shards[0].name);
}

static bool check_model(const struct choice *choice, const char *type) {
    const struct model *model = choice->plan->model;
    const struct options *options = choice->plan->options;
    if (is_adapter(model))
        return refuse("%s: is a PEFT adapter, and PEFT reads no scales; merge it into its model "
                      "and quantize that",
                      model->path);
    if (type && matches_one_of(GPT2_TYPES, type))
        return refuse("%s: GPT-2 stores its weights transposed, in layers that transformers does "
                      "not load quantized; use bf16 or f16",
                      model->path);
    if (choice->architecture)
        return !(choice->architecture->failing_schemes & 1U << options->scale) ||
               refuse("%s: a %s model would load wrongly after %s; use --scale row", model->path,
                      type, choice->plan->scheme->option);
    return options->only.count ||
           refuse("%s: %s, so it is not known which of its layers load when quantized; name them "
                  "with --only, as in --only '*_proj.weight', and test the result",
                  model->path,
                  type ? scope_print("the model_type \"%s\" has not been tested", type)
                       : "no " MODEL_CONFIG " gives its model_type");
}

/* A pattern that merely covers them, such as '*', does not. */
static bool names_experts(const struct tensor_step *step, struct words only) {
    for (size_t i = 0; i < only.count; i++)
        if (matches(only.items[i], step->label) &&
            (strstr(only.items[i], "experts") || strstr(only.items[i], "put_linear")))
            return true;
    return false;
}

static const char *reason_not_to_split(const struct choice *choice,
                                       const struct tensor_step *step) {
    enum stacked_experts rule =
        choice->architecture ? choice->architecture->stacked_experts : STACKS_SPLIT_IF_NAMED;
    if (rule == STACKS_SPLIT || (rule == STACKS_SPLIT_ALWAYS && choice->plan->scheme->strategy))
        return NULL;
    if (rule != STACKS_SPLIT_IF_NAMED)
        return "stacked experts, which would not load in this layout";
    if (!names_experts(step, choice->plan->options->only))
        return scope_print("stacked experts, which transformers loads only wide; for vLLM or "
                           "SGLang add --only '*' --only '*%s*'",
                           strstr(step->label, "experts") ? "experts" : "put_linear");
    choice->plan->caution = FOR_SERVERS;
    return NULL;
}

static const char *reason_not_to_quantize(const struct choice *choice,
                                          const struct tensor_step *step,
                                          const struct layer *layer) {
    const struct array *array = &step->tensor->array;
    if (!gpujob_type_is_float(array->type))
        return "integer or bool";
    if (array->shape.rank < 2)
        return "norms, biases and other vectors";
    if (!layer->module || array->shape.count == 0)
        return "not the weights of linear layers";
    if (choice->architecture && !layer->is_in_stack)
        return "embeddings, heads, towers and others outside the blocks";
    if (choice->architecture && !layer->known)
        return "routers and other layers that loaders keep wide";
    if (layer->known && layer->known->is_wide_by_block && !choice->plan->scheme->strategy)
        return "fused with a layer that 128 does not divide";
    return array->shape.rank == 3 ? reason_not_to_split(choice, step) : NULL;
}

static bool take_matrices(const struct choice *choice, struct tensor_step *step, bool is_stack) {
    struct tensor *experts = NULL;
    step->action = ACTION_QUANTIZE;
    step->matrix_count = 1;
    if (is_stack &&
        !experts_split(choice->plan->model, step->tensor, &experts, &step->matrix_count))
        return false;
    step->matrices = scope_allocate(step->matrix_count, sizeof *step->matrices);
    for (size_t i = 0; i < step->matrix_count; i++) {
        struct weight *weight = &step->matrices[i];
        weight->tensor = is_stack ? experts[i] : *step->tensor;
        if (choice->plan->scheme->format == GPUJOB_NVFP4) {
            struct layer layer = layers_locate(choice->layers, module_of(weight->tensor.name));
            weight->fusion = layer_fusion(&layer);
        }
    }
    return scheme_check(choice->plan->scheme, &step->matrices->tensor.array, choice->is_loaded);
}

static bool loads_experts_as_modules(const struct choice *choice) {
    return choice->architecture && choice->architecture->stacked_experts == STACKS_SPLIT_ALWAYS;
}

static bool check_expert_may_stay(const struct choice *choice, const struct tensor_step *step) {
    bool is_stack = step->tensor->array.shape.rank == 3;
    bool loads = loads_experts_as_modules(choice)
                     ? !is_stack || !choice->plan->scheme->strategy
                     : is_stack || choice->plan->scheme->format == GPUJOB_FP8;
    return loads || !choice->architecture ||
           refuse("%s: transformers would not load these experts wide after %s; choose them too",
                  step->tensor->array.name, choice->plan->scheme->option);
}

static bool check_expert_loads(const struct choice *choice, const struct tensor_step *step) {
    if (!choice->plan->scheme->misloads_experts || loads_experts_as_modules(choice))
        return true;
    choice->plan->caution = FOR_SERVERS;
    return names_experts(step, choice->plan->options->only) ||
           refuse("%s: transformers loads experts wrongly after %s; use --to mxfp4, --to w4a16 or "
                  "FP8, or for vLLM or SGLang add --only '*' --only '*experts*'",
                  choice->plan->model->path, choice->plan->scheme->option);
}

static bool plan_tensor(const struct choice *choice, struct tensor_step *step) {
    const struct options *options = choice->plan->options;
    const struct tensor *tensor = step->tensor;
    const char *expert = experts_first_module(tensor);
    bool is_weight = tensor->array.shape.rank == 2 && matches("*.weight", tensor->name);
    struct layer layer = {0};
    if (expert || is_weight)
        layer = layers_locate(choice->layers, expert ? expert : module_of(tensor->name));
    bool is_outright =
        !expert && (choice->is_one_matrix || is_named_outright(step->label, options->only));
    if (!keep_unchosen(step) && !is_outright)
        step->reason = reason_not_to_quantize(choice, step, &layer);
    if (layer.module && is_expert(&layer) &&
        !(step->reason ? check_expert_may_stay(choice, step) : check_expert_loads(choice, step)))
        return false;
    if (!step->reason && !take_matrices(choice, step, expert))
        return false;
    if (!step->reason && !layer.known && choice->is_loaded && !choice->plan->caution)
        choice->plan->caution = "--only chose layers that are not known to load when quantized, so "
                                "test the result";
    return !layer.module || layers_record(choice->layers, &layer, step->label, !step->reason);
}

bool plan_quantization(struct model_plan *plan, bool is_main) {
    const struct model *model = plan->model;
    const char *type;
    struct choice choice = {plan, architecture_of(model->config, &type),
                            .is_one_matrix = !model->folder && model->tensor_count == 1};
    choice.is_loaded = model->folder || type;
    if (!is_main && !choice.architecture && (!type || !plan->options->only.count)) {
        for (struct tensor_step *step = plan->steps; step < plan->end; step++)
            step->reason = "in a nested model that is not known to load when quantized";
        return true;
    }
    if (!choice.is_one_matrix && !check_model(&choice, type))
        return false;
    choice.layers = layers_create(choice.architecture ? choice.architecture->family : NULL);
    bool quantizes = false;
    for (struct tensor_step *step = plan->steps; step < plan->end; step++) {
        if (!plan_tensor(&choice, step))
            return false;
        quantizes |= step_converts(step);
    }
    if (quantizes)
        plan->quantization = scope_json(scheme_config(plan->scheme, layers_list(choice.layers)));
    return true;
}
