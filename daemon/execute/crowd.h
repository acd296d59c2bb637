/* Small default adds into one named target, from any clients, that run as one job with one journal
 * entry. That job is an admitted_job like any other, but holds nothing and is never answered. If it
 * fails it has changed nothing, and its members can still run one by one. */
#pragma once

#include "daemon/client/admitted_job.h"
#include "kernels/merged_add.h"

enum { CROWD_UPDATES = 1 << 16 };

struct crowd {
    struct admitted_job job; /* first, so that the job is the crowd */
    struct named_crowd named;
    struct merged_add add;
    uint64_t bytes; /* of the members' operands */
    struct admitted_job *members[CROWD_JOBS];
};

bool crowds_open(struct failure *failure);
void crowds_close(void);

/* Whether the job is of a kind that can be a member. Its other operands are then inline, so that it
 * conflicts with just what the crowd does. */
bool crowd_suits(const struct admitted_job *job);

/* An empty crowd for the job's target, or NULL while all have members. */
struct crowd *crowd_vacant(const struct admitted_job *first, uint64_t most_updates);

/* For a job that suits. False, and no change, if it cannot go with the members. */
bool crowd_join(struct crowd *crowd, struct admitted_job *job);

/* The job that stands for the members. */
struct admitted_job *crowd_as_job(struct crowd *crowd);

/* Of a member, once the crowd's job has succeeded. */
struct tallies crowd_tallies(const struct crowd *crowd, uint32_t member);

static inline void crowd_vacate(struct crowd *crowd) { crowd->named.count = 0; }
