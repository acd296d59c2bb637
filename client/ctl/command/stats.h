/* What `reduce --op stats` prints, and its --require-finite. */
#pragma once

#include "client/ctl/operand/source.h"

bool report_array_stats(const struct source *source, gpujob_type type, const gpujob_stats *stats,
                        struct shape results, const struct options *options);

/* Runs the job on each chosen tensor, and prints a row for each. */
bool report_checkpoint_stats(const struct checkpoint *checkpoint, gpujob_job job,
                             const struct options *options);
