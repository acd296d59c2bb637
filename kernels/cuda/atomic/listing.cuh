/* Reads and checks a task's updates once, and lists in device memory each one's slot, and its value
 * in value_type. */
#pragma once

#include "kernels/cuda/atomic/device.cuh"

struct listing {
    struct task task;
    struct binning binning;
    wide *elements, *table; /* NULL for a dense task */
    wide *slots;
    void *values; /* NULL if the task's own will do */
    uint64_t updates;
};

static inline bool listing_has_values(const struct task *task) {
    return value_type(task) != task->input.type || task->input.memory == MEMORY_HOST;
}

static inline uint64_t listing_bytes(const struct task *task) {
    unsigned value_bytes = listing_has_values(task) ? type_size(value_type(task)) : 0;
    return atomic_update_count(task) * (sizeof(wide) + value_bytes);
}

static inline uint64_t table_bytes(const struct task *task) {
    return 2 * atomic_update_count(task) * sizeof(wide);
}

/* `memory` has listing_bytes, and `table` is table_bytes of zeros. */
static inline void listing_place(struct listing *listing, void *memory, void *table) {
    listing->updates = atomic_update_count(&listing->task);
    listing->table = (wide *)table;
    listing->slots = (wide *)memory;
    listing->values = listing_has_values(&listing->task) ? listing->slots + listing->updates : NULL;
}

static inline struct span listing_slots(const struct listing &listing) {
    return {{listing.slots}, listing.updates, TYPE_U64, MEMORY_DEVICE};
}

static inline struct span listing_values(const struct listing &listing) {
    uint8_t type = value_type(&listing.task);
    return listing.values ? span{{listing.values}, listing.updates, type, MEMORY_DEVICE}
                          : listing.task.input;
}

static __device__ wide claim_slot(const struct listing &listing, wide element, wide update) {
    listing.elements[update] = element;
    if (element == NO_ELEMENT)
        return NO_ELEMENT;
    __threadfence();
    wide slot = claim<wide>(listing.table, 2 * listing.updates, listing.elements, element, update);
    if (slot != update)
        listing.elements[update] = NO_ELEMENT;
    return slot;
}

/* For whole warps. Returns the extremes of the thread's values, where those need a survey. */
static __device__ __forceinline__ struct extremes list_updates(const struct listing &listing,
                                                               struct report *report,
                                                               uint64_t begin, uint64_t end,
                                                               unsigned stride) {
    const struct task *task = &listing.task;
    struct checker checker = {};
    struct extremes extremes = {};
    EACH_TOGETHER (number, begin, end, stride) {
        struct update update = update_read(task, &listing.binning, number, &checker);
        if (listing.values)
            element_store(listing.values, type_size(value_type(task)), number, update.value);
        if (values_need_survey(task))
            extremes_merge(&extremes, extremes_of(task->input.type, update.value));
        listing.slots[number] =
            listing.table ? claim_slot(listing, update.element, number) : update.element;
    }
    report_checks(report, checker);
    return extremes;
}
