/* Failures as callers see them. */
#pragma once

#include "client/lib/base/public.h"

/* Replaces *kept, which may be NULL, with a copy of the failure, or frees it for NULL. */
void result_keep(const gpujob_result **kept, const gpujob_result *failure);

/* Whether the job failed on its values, so that its other chunks are still worth running. */
bool result_blames_data(const gpujob_result *result);

/* Words a failure on data afresh, for a job with this output. */
void result_describe(gpujob_result *result, gpujob_array output, uint64_t row_width);

/* gpujob_result_merge, for a job with this output. */
void result_merge(gpujob_result *total, const gpujob_result *part, gpujob_array output,
                  uint64_t row_width);

/* Each makes a failure this thread's gpujob_error, and returns its status. */
gpujob_status report_result(const gpujob_result *result);
gpujob_status report_failure(const struct failure *failure);
gpujob_status report_invalid(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
