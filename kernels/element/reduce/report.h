/* What befell a reduction's outputs and input states. A report is only sums and maxima, so the GPU
 * can keep it with atomics and it does not depend on the order in which outputs finish. */
#pragma once

#include "kernels/task.h"
#include "proto/number.h"

/* Rounding's events, then the other failures. The last kind that occurred decides the status. */
enum incident {
    INCIDENT_NONE = EVENT_NONE,
    INCIDENT_FLUSHED = EVENT_FLUSHED,
    INCIDENT_CLAMPED = EVENT_CLAMPED,
    INCIDENT_OVERFLOW = EVENT_OVERFLOW,
    INCIDENT_EMPTY,
    INCIDENT_BAD_STATE,
    INCIDENT_END,
};

struct verdict {
    uint64_t nearest; /* the f64 nearest to a value that overflowed */
    enum incident incident;
};

PORTABLE struct verdict verdict_of(enum incident incident, uint64_t nearest) {
    struct verdict verdict = {nearest, incident};
    return verdict;
}

/* A claim is a failure's kind, its index inverted, and a third of its value, from the top bit down.
 * The first failure of the gravest kind has the highest claims, so they spell out its value. */
enum { CLAIMS = 3, CLAIM_VALUE_BITS = 22, CLAIM_INDEX_BITS = 40 };

/* All zeros is empty. */
struct reduce_report {
    uint64_t counts[INCIDENT_END];
    uint64_t claims[CLAIMS];
};

PORTABLE uint64_t low_bits_of(uint64_t word, int count) { return word & ((1ULL << count) - 1); }

/* 0 if the verdict is not a failure. */
PORTABLE uint64_t verdict_claim(struct verdict verdict, uint64_t index, int third) {
    if (verdict.incident < INCIDENT_OVERFLOW)
        return 0;
    uint64_t gravity = (uint64_t)(verdict.incident - INCIDENT_CLAMPED);
    uint64_t priority = gravity << CLAIM_INDEX_BITS | low_bits_of(~index, CLAIM_INDEX_BITS);
    return priority << CLAIM_VALUE_BITS |
           low_bits_of(verdict.nearest >> third * CLAIM_VALUE_BITS, CLAIM_VALUE_BITS);
}

/* For a task with one output. */
PORTABLE struct reduce_report report_of(struct verdict verdict) {
    struct reduce_report report;
    for (int incident = 0; incident < INCIDENT_END; incident++)
        report.counts[incident] = incident == (int)verdict.incident;
    for (int third = 0; third < CLAIMS; third++)
        report.claims[third] = verdict_claim(verdict, 0, third);
    return report;
}

PORTABLE void report_to_outcome(const struct reduce_report *report, struct outcome *outcome) {
    if (!report->claims[0]) {
        outcome->tallies.clamped = report->counts[INCIDENT_CLAMPED];
        outcome->tallies.flushed = report->counts[INCIDENT_FLUSHED];
        return;
    }
    uint64_t priority = report->claims[0] >> CLAIM_VALUE_BITS;
    int incident = INCIDENT_CLAMPED + (int)(priority >> CLAIM_INDEX_BITS);
    outcome->status = incident == INCIDENT_OVERFLOW ? STATUS_DOES_NOT_FIT
                      : incident == INCIDENT_EMPTY  ? STATUS_EMPTY
                                                    : STATUS_BAD_STATE;
    struct offenders offenders = {report->counts[incident],
                                  low_bits_of(~priority, CLAIM_INDEX_BITS), 0, TYPE_F64};
    for (int third = 0; third < CLAIMS; third++)
        offenders.first_bits |= low_bits_of(report->claims[third], CLAIM_VALUE_BITS)
                                << third * CLAIM_VALUE_BITS;
    outcome->offenders = offenders;
}
