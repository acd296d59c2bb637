#include "client/ctl/checkpoint/step.h"

#include "client/ctl/checkpoint/patterns.h"

bool keep_unchosen(struct tensor_step *step, const struct options *options) {
    if (step->tensor->unknown_type)
        step->reason = "of a type that is not known, so copied unchecked";
    else if (!is_chosen(step->label, options->only, options->except))
        step->reason = "left out by --only or --except";
    return step->reason;
}
