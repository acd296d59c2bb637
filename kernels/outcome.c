#include "kernels/outcome.h"

#include <stdio.h>

bool failure_of_device(struct failure *failure, const struct backend *backend, device_code code,
                       enum stage stage, const char *action) {
    const char *name = backend->error_name(code), *text = backend->error_text(code);
    fail(failure, STATUS_DEVICE_ERROR, "%s: %s (%s)", action, text, name);
    failure->stage = stage;
    failure->device_code = code;
    snprintf(failure->device_name, sizeof failure->device_name, "%s", name);
    snprintf(failure->device_text, sizeof failure->device_text, "%s", text);
    return false;
}

/* A fill and an atomic task check all of their data, and take their scratch memory, before they
 * write; and an atomic task cannot be cancelled after that. */
static enum effect effect_of(const struct task *task, const struct outcome *outcome) {
    bool atomic = task->recipe.kind == KIND_ATOMIC;
    switch (outcome->status) {
    case STATUS_DEVICE_ERROR:
        return atomic && outcome->stage == STAGE_ALLOCATE ? EFFECT_DID_NOT_RUN
                                                          : EFFECT_MAY_HAVE_RUN;
    case STATUS_CANCELLED:
        return atomic ? EFFECT_DID_NOT_RUN : EFFECT_MAY_HAVE_RUN;
    default:
        return atomic || task->recipe.kind == KIND_FILL || outcome->wrote_nothing
                   ? EFFECT_DID_NOT_RUN
                   : EFFECT_RAN;
    }
}

void failure_of_task(struct failure *failure, const struct backend *backend,
                     const struct task *task, const struct outcome *outcome) {
    enum stage stage = outcome->stage ? outcome->stage : STAGE_EXECUTE;
    if (outcome->status == STATUS_DEVICE_ERROR) {
        failure_of_device(failure, backend, outcome->device_code, stage, "cannot run the job");
    } else if (outcome->status == STATUS_CANCELLED) {
        fail(failure, STATUS_CANCELLED, "the job was cancelled while it ran");
    } else {
        *failure = (struct failure){.status = outcome->status, .offenders = outcome->offenders};
        failure_describe(failure, task->output.type, task->output.count, task->recipe.inner);
    }
    failure->stage = stage;
    failure->effect = effect_of(task, outcome);
}
