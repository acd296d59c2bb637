#include "daemon/schedule/range_set.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"

/* The first range that ends at or after `position`; the count if there is none. */
static uint32_t first_reaching(const struct range_set *set, uint64_t position) {
    if (!set->count || set->ranges[set->count - 1].end < position)
        return set->count;
    uint32_t low = 0, high = set->count - 1;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (set->ranges[middle].end < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool range_set_overlaps(const struct range_set *set, struct byte_range range) {
    uint32_t first = first_reaching(set, range.begin + 1);
    return first < set->count && set->ranges[first].begin < range.end;
}

void range_set_add(struct range_set *set, struct byte_range range) {
    if (set->count == set->capacity) {
        set->capacity = set->capacity ? 2 * set->capacity : 4;
        set->ranges = must_have(reallocarray(set->ranges, set->capacity, sizeof range));
    }
    uint32_t first = first_reaching(set, range.begin), rest = first;
    for (; rest < set->count && set->ranges[rest].begin <= range.end; rest++) {
        range.begin = MIN(range.begin, set->ranges[rest].begin);
        range.end = MAX(range.end, set->ranges[rest].end);
    }
    if (rest != first + 1 && rest < set->count)
        memmove(&set->ranges[first + 1], &set->ranges[rest], (set->count - rest) * sizeof range);
    set->ranges[first] = range;
    set->count = set->count + 1 - (rest - first);
}
