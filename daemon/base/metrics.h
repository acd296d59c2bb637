/* What the loop counts, since the daemon's start. */
#pragma once

#include "proto/status.h"

/* A latency's bucket is its top bit and the next LATENCY_BITS, so buckets are 6% wide at most. */
enum { LATENCY_BITS = 4, LATENCY_BUCKETS = 64 << LATENCY_BITS };

struct metrics {
    uint64_t started; /* by the loop's clock */
    uint64_t connections_accepted, connections_dropped;
    uint64_t received, answered, failed, waiting, unanswered;
    uint64_t freed; /* buffers and clients */
    uint64_t launches, fused, medium, chained, alone, crowded, on_host;
    uint64_t errors[STATUS_END]; /* of jobs, requests and connections */
    uint64_t longest_latency, latencies[LATENCY_BUCKETS];
};

extern struct metrics metrics;

/* `latency` is in nanoseconds, from the job's arrival to its reply. */
void metrics_count_answer(enum status status, uint64_t latency);

/* The latency that this fraction of the answers were within; 0 if there were none. */
uint64_t metrics_latency(const struct metrics *counts, double fraction);
