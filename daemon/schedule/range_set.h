/* A set of bytes, as sorted ranges that neither overlap nor touch. Slices taken in order merge into
 * one range, so the usual sets stay tiny. */
#pragma once

#include "proto/validate.h"

struct range_set {
    struct byte_range *ranges; /* the owner frees it */
    uint32_t count, capacity;
};

/* Neither takes an empty range. */
void range_set_add(struct range_set *set, struct byte_range range);
bool range_set_overlaps(const struct range_set *set, struct byte_range range);
