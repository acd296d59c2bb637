#include "client/lib/base/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local gpujob_result last_failure;

const gpujob_result *gpujob_error(void) { return &last_failure; }

gpujob_status report_result(const gpujob_result *result) {
    last_failure = *result;
    return result->status;
}

gpujob_status report_failure(const struct failure *failure) {
    last_failure = result_of_failure(failure);
    return last_failure.status;
}

gpujob_status report_invalid(const char *format, ...) {
    struct failure failure;
    fail(&failure, STATUS_INVALID, "%s", "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    return report_failure(&failure);
}

void result_keep(const gpujob_result **kept, const gpujob_result *failure) {
    static const gpujob_result WITHOUT_MEMORY = {
        .status = GPUJOB_SYSTEM_ERROR,
        .effect = GPUJOB_MAY_HAVE_RUN,
        .message = "the job failed, and there was no memory left to keep the reason",
    };
    if (*kept != &WITHOUT_MEMORY)
        free((void *)*kept);
    gpujob_result *copy = failure ? malloc(sizeof *copy) : NULL;
    if (copy)
        *copy = *failure;
    *kept = failure && !copy ? &WITHOUT_MEMORY : copy;
}

bool result_blames_data(const gpujob_result *result) {
    return result->status >= GPUJOB_DOES_NOT_FIT && result->status <= GPUJOB_BAD_STATE;
}

void result_describe(gpujob_result *result, gpujob_array output, uint64_t row_width) {
    struct failure failure = {
        .status = (uint8_t)result->status,
        .offenders = {result->bad_count, result->first_bad_index, result->first_bad_bits,
                      (uint8_t)result->first_bad_type},
    };
    failure_describe(&failure, (int)output.type, output.count, row_width);
    memcpy(result->message, failure.message, sizeof result->message);
}

/* A failure that stopped the job hides one on data, whose count is then incomplete. */
static bool takes_precedence(const gpujob_result *part, const gpujob_result *total) {
    if (!result_blames_data(total))
        return total->status == GPUJOB_OK;
    if (!result_blames_data(part))
        return true;
    return part->status == total->status ? part->first_bad_index < total->first_bad_index
                                         : part->status > total->status;
}

void result_merge(gpujob_result *total, const gpujob_result *part, gpujob_array output,
                  uint64_t row_width) {
    if (part->status == GPUJOB_OK) {
        if (total->status == GPUJOB_OK) {
            total->clamped += part->clamped;
            total->flushed += part->flushed;
            total->left_out += part->left_out;
        }
        return;
    }
    bool alike = part->status == total->status && result_blames_data(part);
    uint64_t both_counts = alike ? total->bad_count + part->bad_count : 0;
    if (takes_precedence(part, total)) {
        uint64_t tag = total->tag;
        *total = *part;
        total->tag = tag;
    }
    if (alike)
        total->bad_count = both_counts;
    if (result_blames_data(total))
        result_describe(total, output, row_width);
}

void gpujob_result_merge(gpujob_result *total, const gpujob_result *part, const gpujob_job *job) {
    result_merge(total, part, job->output, job->inner);
}
