/* Between the forms of gpujob.h and those of proto/. It needs nothing else of the library. */
#pragma once

#include <sys/param.h>

#include "gpujob.h"
#include "proto/job.h"

/* A value too large for a byte must not pass as its low bits. */
static inline uint8_t narrowed(unsigned value) { return (uint8_t)MIN(value, UINT8_MAX); }

static inline struct recipe recipe_of(const gpujob_job *job) {
    return (struct recipe){
        .kind = narrowed(job->kind),
        .op = narrowed(job->op),
        .round = narrowed(job->round),
        .overflow = narrowed(job->overflow),
        .format = (uint8_t)MIN(job->format, UINT8_MAX),
        .flags = (uint16_t)MIN(job->flags, UINT16_MAX),
        .outer = job->outer,
        .length = job->length,
        .inner = job->inner,
        .base = job->base,
        .seed = job->seed,
        .stride = job->stride,
        .ddof = job->ddof,
        .tile_rows = job->tile_rows,
        .tile_columns = job->tile_columns,
    };
}

static inline gpujob_result result_of_failure(const struct failure *failure) {
    gpujob_result result = {
        .status = (gpujob_status)failure->status,
        .stage = (gpujob_stage)failure->stage,
        .effect = (gpujob_effect)failure->effect,
        .device_code = failure->device_code,
        .bad_count = failure->offenders.count,
        .first_bad_index = failure->offenders.first_index,
        .first_bad_bits = failure->offenders.first_bits,
        .first_bad_type = (gpujob_type)failure->offenders.first_type,
    };
    /* What follows each text's end was never set. */
    memccpy(result.device_name, failure->device_name, '\0', sizeof result.device_name);
    memccpy(result.device_text, failure->device_text, '\0', sizeof result.device_text);
    memccpy(result.message, failure->message, '\0', sizeof result.message);
    return result;
}
