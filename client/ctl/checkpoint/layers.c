#include "client/ctl/checkpoint/layers.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/model.h"

#include <regex.h>

/* vLLM fuses each of these into one layer, in whatever model. */
static const char *const FUSED[] = {
    "(q|k|v|qkv)_proj", "(gate|up|gate_up)_proj", "(q_a|kv_a|fused_qkv_a)_proj(_with_mqa)?",
    "(w1|w3|w13)",      "in_proj_(qkv|z|qkvz)",   "in_proj_(a|b|ba)"};

static const char *const WRAPPERS[] = {"model.", "language_model."};
#define ANY_WRAPPERS "((model|language_model)\\.)*"

struct layers {
    const struct model_family *family;
    regex_t *stacks[2], **parts, *fused[COUNT_OF(FUSED)], *experts;
    /* By stack and part: its "stack" and "part", and by block number a tensor that is "quantized"
     * or one that is "wide". */
    json_t *groups;
    json_t *wide_modules, *wide_experts; /* sets */
    bool quantizes_outside_blocks;
};

static void free_regex(void *regex) { regfree(regex); }

static regex_t *compile(const char *pattern) {
    regex_t *regex = scope_allocate(1, sizeof *regex);
    if (!pattern || regcomp(regex, scope_print("^(%s)$", pattern), REG_EXTENDED | REG_NOSUB) != 0)
        return NULL;
    scope_defer(free_regex, regex);
    return regex;
}

static bool covers(const regex_t *regex, const char *text) {
    return regex && regexec(regex, text, 0, NULL, 0) == 0;
}

static const char *escape(const char *text, size_t length) {
    char *escaped = scope_allocate(2 * length + 1, 1), *end = escaped;
    for (size_t i = 0; i < length; i++) {
        if (strchr("\\.^$*+?()[]{}|", text[i]))
            *end++ = '\\';
        *end++ = text[i];
    }
    return escaped;
}

struct layers *layers_create(const struct model_family *family) {
    struct layers *layers = scope_allocate(1, sizeof *layers);
    *layers = (struct layers){
        family, .experts = compile(EXPERTS_PART), .groups = scope_json(json_object()),
        .wide_modules = scope_json(json_object()), .wide_experts = scope_json(json_object())};
    for (size_t i = 0; i < COUNT_OF(FUSED); i++)
        layers->fused[i] = compile(FUSED[i]);
    for (size_t i = 0; family && i < COUNT_OF(family->stacks); i++)
        layers->stacks[i] = compile(family->stacks[i]);
    size_t count = 0;
    while (family && family->parts[count].pattern)
        count++;
    layers->parts = scope_allocate(count + 1, sizeof(regex_t *));
    for (size_t i = 0; i < count; i++)
        layers->parts[i] = compile(family->parts[i].pattern);
    return layers;
}

/* The dot before the first number that has a dot on both sides; NULL if there is none. */
static const char *find_number(const char *module, size_t *length) {
    for (const char *dot = module; (dot = strchr(dot, '.')); dot++)
        if ((*length = strspn(dot + 1, "0123456789")) > 0 && dot[1 + *length] == '.')
            return dot;
    return NULL;
}

static const char *skip_wrappers(const char *name) {
    for (size_t i = 0; i < COUNT_OF(WRAPPERS); i++)
        if (strncmp(name, WRAPPERS[i], strlen(WRAPPERS[i])) == 0)
            return skip_wrappers(name + strlen(WRAPPERS[i]));
    return name;
}

/* The first name may be that of the base model, which loading it without its head takes off. */
static const char *describe_stack(const char *stack) {
    const char *name = skip_wrappers(stack), *dot = name == stack ? strchr(name, '.') : NULL;
    const char *rest = dot ? dot + 1 : name;
    const char *base = dot ? scope_print("(%s)?", escape(name, (size_t)(rest - name))) : "";
    return scope_print(ANY_WRAPPERS "%s%s", base, escape(rest, strlen(rest)));
}

static const char *describe_part(const struct layers *layers, const char *part) {
    const char *last = last_part_of(part);
    if (covers(layers->experts, part))
        return EXPERTS_PART;
    for (size_t i = 0; i < COUNT_OF(FUSED); i++)
        if (covers(layers->fused[i], last))
            return scope_print("%s%s", escape(part, (size_t)(last - part)), FUSED[i]);
    return escape(part, strlen(part));
}

struct layer layers_locate(const struct layers *layers, const char *module) {
    size_t length;
    const char *dot = find_number(module, &length);
    if (!dot)
        return (struct layer){module, "", "", .part = describe_part(layers, skip_wrappers(module))};
    const char *stack = scope_print("%.*s", (int)(dot - module), module), *part = dot + length + 2;
    struct layer layer = {module, .number = scope_print("%.*s", (int)length, dot + 1)};
    for (size_t i = 0; i < COUNT_OF(layers->family->stacks); i++)
        if (covers(layers->stacks[i], stack))
            layer.stack = layers->family->stacks[i];
    layer.is_in_stack = layer.stack;
    for (size_t i = 0; layer.is_in_stack && !layer.known && layers->parts[i]; i++)
        if (covers(layers->parts[i], part))
            layer.known = &layers->family->parts[i];
    layer.stack = layer.stack ? layer.stack : describe_stack(stack);
    layer.part = layer.known ? layer.known->pattern : describe_part(layers, part);
    return layer;
}

const char *layer_fusion(const struct layer *layer) {
    const char *last = last_part_of(layer->module);
    if (!is_expert(layer))
        return scope_print("%s %s %s", layer->stack, layer->number, layer->part);
    bool is_down = strcmp(last, "down_proj") == 0 || strcmp(last, "w2") == 0;
    return is_down ? layer->module : module_of(layer->module);
}

static json_t *group_of(struct layers *layers, const struct layer *layer) {
    INNER_SCOPE;
    const char *key = scope_print("%s %s", layer->stack, layer->part);
    if (!json_object_get(layers->groups, key))
        json_object_set_new(layers->groups, key,
                            json_pack("{s:s, s:s, s:{}, s:{}}", "stack", layer->stack, "part",
                                      layer->part, "quantized", "wide"));
    return json_object_get(layers->groups, key);
}

/* Loaders hold a block's experts as one module. */
static void record_wide(struct layers *layers, const struct layer *layer) {
    if (is_expert(layer))
        json_object_set_new(layers->wide_experts, module_of(module_of(layer->module)), json_true());
    json_object_set_new(layers->wide_modules, layer->module, json_true());
}

bool layers_record(struct layers *layers, const struct layer *layer, const char *name,
                   bool is_quantized) {
    json_t *group = group_of(layers, layer);
    json_t *quantized = json_object_get(group, "quantized"), *wide = json_object_get(group, "wide");
    json_object_set_new(is_quantized ? quantized : wide, layer->number, json_string(name));
    layers->quantizes_outside_blocks |= is_quantized && !*layer->number;
    if (!is_quantized)
        record_wide(layers, layer);
    const char *one = json_string_value(json_object_get(quantized, layer->number));
    const char *other = json_string_value(json_object_get(wide, layer->number));
    return !one || !other ||
           refuse("%s would be converted and %s would not, but vLLM fuses them; choose both or "
                  "neither",
                  one, other);
}

static const char *any_number_of(json_t *blocks) {
    const char *numbers = "", *number;
    json_t *unused;
    json_object_foreach (blocks, number, unused)
        numbers = scope_print("%s%s%s", numbers, *numbers ? "|" : "", number);
    return scope_print("(%s)", numbers);
}

/* Names the modules of a group that fared one way, if any did. */
static void add_regex(json_t *list, const json_t *group, const char *way, const char *other_way) {
    const char *stack = json_string_value(json_object_get(group, "stack"));
    const char *part = json_string_value(json_object_get(group, "part"));
    json_t *blocks = json_object_get(group, way);
    if (json_object_size(blocks) == 0)
        return;
    bool is_all = json_object_size(json_object_get(group, other_way)) == 0;
    json_array_append_new(list, *stack
                                    ? json_sprintf("re:%s\\.%s\\.(%s)$", stack,
                                                   is_all ? "[0-9]+" : any_number_of(blocks), part)
                                    : json_sprintf("re:" ANY_WRAPPERS "%s$", part));
}

static json_t *members_of(json_t *set) {
    json_t *list = scope_json(json_array()), *unused;
    const char *name;
    json_object_foreach (set, name, unused)
        json_array_append_new(list, json_string(name));
    return list;
}

struct module_lists layers_list(struct layers *layers) {
    /* A head that is tied to the embeddings is in no file. */
    if (!json_object_get(layers->groups, " lm_head"))
        json_object_set_new(layers->wide_modules, "lm_head", json_true());
    struct module_lists lists = {scope_json(json_array()), scope_json(json_array()),
                                 members_of(layers->wide_modules), members_of(layers->wide_experts),
                                 layers->quantizes_outside_blocks};
    const char *key;
    json_t *group;
    json_object_foreach (layers->groups, key, group) {
        add_regex(lists.targets, group, "quantized", "wide");
        if (has_extension(key, EXPERTS_PART))
            add_regex(lists.wide_expert_patterns, group, "wide", "quantized");
    }
    return lists;
}
