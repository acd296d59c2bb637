#include "proto/status.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/names.h"

bool fail(struct failure *failure, enum status status, const char *format, ...) {
    /* Built aside, since an argument may be the failure's old message. */
    struct failure fresh = {
        .status = status, .stage = STAGE_VALIDATE, .effect = EFFECT_DID_NOT_RUN};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *failure = fresh;
    return false;
}

void failure_describe(struct failure *failure, int output_type, uint64_t output_count,
                      uint64_t row_width) {
    const struct offenders *offenders = &failure->offenders;
    uint64_t count = offenders->count;
    bool one = count == 1;
    char value[NUMBER_TEXT_SIZE];
    char first[96];
    number_format(value, offenders->first_type, offenders->first_bits);
    snprintf(first, sizeof first, "(%s%s, at index %" PRIu64 ")", one ? "" : "the first is ", value,
             offenders->first_index);

#define DESCRIBE(...) snprintf(failure->message, sizeof failure->message, __VA_ARGS__)
    switch (failure->status) {
    case STATUS_DOES_NOT_FIT:
        DESCRIBE("%" PRIu64 " %s not fit %s %s", count, one ? "value does" : "values do",
                 type_name(output_type), first);
        break;
    case STATUS_BAD_INDEX:
        DESCRIBE("%" PRIu64 " %s out of range for a target of %" PRIu64 " %s %s", count,
                 one ? "index is" : "indices are",
                 row_width ? output_count / row_width : output_count,
                 row_width ? "rows" : "elements", first);
        break;
    case STATUS_FRACTION:
        DESCRIBE("%" PRIu64 " %s and cannot be added to %s %s", count,
                 one ? "value is not a whole number" : "values are not whole numbers",
                 type_name(output_type), first);
        break;
    case STATUS_NOT_FINITE:
        DESCRIBE("%" PRIu64 " %s NaN or infinite and cannot be scaled %s", count,
                 one ? "value is" : "values are", first);
        break;
    case STATUS_BAD_STATE:
        DESCRIBE("exact state %" PRIu64 " is damaged, or is of another operation, type or version",
                 offenders->first_index);
        break;
    case STATUS_EMPTY:
        DESCRIBE("the reduction has no result: its input is empty, or has too few values");
        break;
    default:
        DESCRIBE("the job ended with the status %s", status_name(failure->status));
    }
}
