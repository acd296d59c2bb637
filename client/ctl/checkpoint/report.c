#include "client/ctl/checkpoint/report.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/checkpoint/settings.h"

enum { NAMES_SHOWN = 3 };

static void note_group(const char *reason, const json_t *names) {
    size_t count = json_array_size(names);
    const char *list = "";
    for (size_t i = 0; i < smaller(count, NAMES_SHOWN); i++)
        list =
            scope_print("%s%s%s", list, i ? ", " : "", json_string_value(json_array_get(names, i)));
    note("left %zu alone (%s): %s%s", count, reason, list, count > NAMES_SHOWN ? ", ..." : "");
}

static json_t *list_for(json_t *left, const char *reason) {
    if (!json_object_get(left, reason))
        json_object_set_new(left, reason, json_array());
    return json_object_get(left, reason);
}

static void note_cautions(const struct model_plan *plan) {
    const struct model *model = plan->model;
    if (plan->caution)
        note("%s: %s", model->path, plan->caution);
    if (model->folder && !model->config && plan->quantization)
        note("%s has no " MODEL_CONFIG " to hold the quantization_config", model->path);
    if (!model->folder && model->config && (plan->quantization || plan->dequantizes))
        note("%s/" MODEL_CONFIG " is not updated; convert the whole folder for a model that loads",
             model->settings_folder);
}

void report_conversion(const struct model_plan *plans, size_t count, const gpujob_result *tallies) {
    json_t *converted = scope_json(json_array()), *removed = scope_json(json_array());
    json_t *left = scope_json(json_object()), *names;
    bool dequantizes = false;
    for (const struct model_plan *plan = plans; plan < plans + count; plan++) {
        for (const struct tensor_step *step = plan->steps; step < plan->end; step++) {
            json_t *list = step->action == ACTION_KEEP   ? list_for(left, step->reason)
                           : step->action == ACTION_DROP ? removed
                                                         : converted;
            json_array_append_new(list, json_string(step->label));
        }
        dequantizes |= plan->dequantizes;
    }
    const struct options *options = plans->options;
    const char *type = options->target, *reason;
    if (options->style.json) {
        print_json_value(scope_json(json_pack("{s:s, s:O, s:O, s:O, s:I, s:I}", "type", type,
                                              "converted", converted, "left", left, "removed",
                                              removed, "clamped", (json_int_t)tallies->clamped,
                                              "flushed", (json_int_t)tallies->flushed)));
    } else {
        size_t total = json_array_size(converted);
        note("converted %zu tensor%s to %s%s", total, plural(total), type,
             dequantizes     ? ", applying the scales"
             : plans->scheme ? ", with scales"
                             : "");
        json_object_foreach (left, reason, names)
            note_group(reason, names);
        note_tallies(tallies);
    }
    for (size_t i = 0; i < count; i++)
        note_cautions(&plans[i]);
}
