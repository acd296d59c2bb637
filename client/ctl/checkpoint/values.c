#include "client/ctl/checkpoint/values.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/experts.h"
#include "client/ctl/checkpoint/settings.h"

static struct checkpoint_values room_for(size_t count) {
    return (struct checkpoint_values){scope_allocate(count, sizeof(struct tensor_values)), 0,
                                      scope_json(json_object())};
}

static void add(struct checkpoint_values *values, const struct model *model,
                struct scaled_tensor scaled) {
    const char *label = model_label(model, scaled.name);
    json_object_set_new(values->positions, label, json_integer((json_int_t)values->count));
    values->items[values->count++] = (struct tensor_values){label, model, scaled};
}

bool values_of_checkpoint(struct checkpoint_values *values, struct checkpoint *checkpoint) {
    static const struct options WIDEN_ALL = {.to = GPUJOB_F32};
    *values = room_for(checkpoint->tensor_count);
    for (size_t i = 0; i < checkpoint->model_count; i++) {
        struct model_plan plan = plan_create(&checkpoint->models[i], &WIDEN_ALL);
        if ((plan.model->folder && !settings_read(plan.model)) || !plan_dequantization(&plan))
            return false;
        for (const struct tensor_step *step = plan.steps; step < plan.end; step++)
            if (step->action != ACTION_DROP)
                add(values, plan.model, step->scaled);
    }
    return true;
}

const struct tensor_values *values_find(const struct checkpoint_values *values, const char *label) {
    const json_t *position = json_object_get(values->positions, label);
    return position ? &values->items[json_integer_value(position)] : NULL;
}

static bool is_split_in(const struct checkpoint_values *other, const struct tensor_values *item) {
    const char *module = item->scaled.scales ? NULL : experts_first_module(item->scaled.codes);
    return module && item->scaled.shape.count > 0 && !values_find(other, item->label) &&
           values_find(other, model_label(item->model, scope_print("%s.weight", module)));
}

bool values_split_stacks(struct checkpoint_values *values, const struct checkpoint_values *other) {
    const struct checkpoint_values old = *values;
    size_t most = old.count;
    for (const struct tensor_values *item = old.items; item < old.items + old.count; item++)
        most += is_split_in(other, item) ? 2 * item->scaled.shape.sizes[0] : 0;
    *values = room_for(most);
    for (const struct tensor_values *item = old.items; item < old.items + old.count; item++) {
        struct tensor *experts = NULL;
        size_t count = 0;
        if (!is_split_in(other, item))
            add(values, item->model, item->scaled);
        else if (!experts_split(item->model, item->scaled.codes, &experts, &count))
            return false;
        for (const struct tensor *expert = experts; count-- > 0; expert++)
            add(values, item->model,
                (struct scaled_tensor){expert, .name = expert->name, .shape = expert->array.shape});
    }
    return true;
}

bool values_as_array(const struct tensor_values *values, struct array *array) {
    const struct scaled_tensor *scaled = &values->scaled;
    *array = scaled->codes->array;
    if (!scaled->scales)
        return true;
    array->type = GPUJOB_F32;
    array->shape = scaled->shape;
    return array_place_in_scratch(array) &&
           scaled_apply(scaled, (gpujob_job){.overflow = GPUJOB_OVERFLOW_IEEE}, array, NULL);
}
