/* How a job or a request ended. A row's position is its number on the wire and in gpujob.h. */
#pragma once

#include "proto/types.h"

#define STATUSES(X)                                                                                \
    X(OK, "ok")                                                                                    \
    X(INVALID, "invalid")                                                                          \
    X(DOES_NOT_FIT, "does_not_fit")                                                                \
    X(BAD_INDEX, "bad_index")                                                                      \
    X(FRACTION, "fraction")                                                                        \
    X(EMPTY, "empty")                                                                              \
    X(NOT_FINITE, "not_finite")                                                                    \
    X(BAD_STATE, "bad_state")                                                                      \
    X(INPUT_FAILED, "input_failed")                                                                \
    X(CANCELLED, "cancelled")                                                                      \
    X(TIMED_OUT, "timed_out")                                                                      \
    X(WOULD_BLOCK, "would_block")                                                                  \
    X(LIMIT, "limit")                                                                              \
    X(DEVICE_ERROR, "device_error")                                                                \
    X(NO_DAEMON, "no_daemon")                                                                      \
    X(DISCONNECTED, "disconnected")                                                                \
    X(RECOVERING, "recovering")                                                                    \
    X(BUFFER_LOST, "buffer_lost")                                                                  \
    X(BUFFER_INTERRUPTED, "buffer_interrupted")                                                    \
    X(NOT_FOUND, "not_found")                                                                      \
    X(EXISTS, "exists")                                                                            \
    X(DENIED, "denied")                                                                            \
    X(PROTOCOL_ERROR, "protocol_error")                                                            \
    X(SYSTEM_ERROR, "system_error")                                                                \
    X(SIGNALLED, "signalled")

#define STAGES(X)                                                                                  \
    X(NONE, "none")                                                                                \
    X(VALIDATE, "validate")                                                                        \
    X(ALLOCATE, "allocate") X(COPY, "copy") X(LAUNCH, "launch") X(EXECUTE, "execute")

#define EFFECTS(X) X(RAN, "ran") X(DID_NOT_RUN, "did not run") X(MAY_HAVE_RUN, "may have run")

#define AS_STATUS(id, ...) STATUS_##id,
#define AS_STAGE(id, ...) STAGE_##id,
#define AS_EFFECT(id, ...) EFFECT_##id,
enum status { STATUSES(AS_STATUS) STATUS_END };
enum stage { STAGES(AS_STAGE) STAGE_END };
enum effect { EFFECTS(AS_EFFECT) EFFECT_END };

/* The values that made a job fail on its data. */
struct offenders {
    uint64_t count;
    uint64_t first_index; /* includes the job's base */
    uint64_t first_bits;
    uint8_t first_type;
};

struct tallies {
    uint64_t clamped;  /* out of range, and given a value by the overflow mode */
    uint64_t flushed;  /* non-zero, and rounded to zero */
    uint64_t left_out; /* points outside the bins */
};

struct failure {
    uint8_t status, stage, effect;
    int32_t device_code; /* CUDA's own, with its name and text; 0 if it reported none */
    struct offenders offenders;
    char device_name[64];
    char device_text[128];
    char message[320]; /* complete by itself; may quote a user's text */
};

/* Sets a failure that changed nothing, at stage validate. Returns false, for `return fail(...)`. */
bool fail(struct failure *failure, enum status status, const char *format, ...)
    __attribute__((cold, format(printf, 3, 4)));

/* Writes the message of a failure on data, from its status and offenders. */
void failure_describe(struct failure *failure, int output_type, uint64_t output_count,
                      uint64_t row_width);

enum { NUMBER_TEXT_SIZE = 32 };

/* An integer in decimal; a float in the shortest form that reads back exactly as f64. */
void number_format(char text[NUMBER_TEXT_SIZE], int type, uint64_t bits);
