/* Tells the user what a conversion converted, and what it left and why. */
#pragma once

#include "client/ctl/checkpoint/plan.h"

/* On standard error, or with --json on standard output. */
void report_conversion(const struct model_plan *plans, size_t count, const gpujob_result *tallies);
