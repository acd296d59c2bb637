#include "daemon/schedule/deadlines.h"

static struct admitted_job **heap;
static uint32_t count, capacity;

static void put(struct admitted_job *job, uint32_t slot) {
    heap[slot] = job;
    job->slot = slot;
}

/* Fills the hole at `slot` with `job`, moving others up or down to keep the heap in order. */
static void settle(struct admitted_job *job, uint32_t slot) {
    while (slot > 0 && heap[(slot - 1) / 2]->deadline > job->deadline) {
        put(heap[(slot - 1) / 2], slot);
        slot = (slot - 1) / 2;
    }
    for (uint32_t child; (child = 2 * slot + 1) < count; slot = child) {
        if (child + 1 < count && heap[child + 1]->deadline < heap[child]->deadline)
            child++;
        if (heap[child]->deadline >= job->deadline)
            break;
        put(heap[child], slot);
    }
    put(job, slot);
}

void deadline_add(struct admitted_job *job) {
    if (count == capacity) {
        capacity = capacity ? 2 * capacity : 64;
        heap = must_have(reallocarray(heap, capacity, sizeof(struct admitted_job *)));
    }
    settle(job, count++);
}

void deadline_remove(struct admitted_job *job) {
    struct admitted_job *last = heap[--count];
    if (last != job)
        settle(last, job->slot);
}

struct admitted_job *deadline_soonest(void) {
    return count ? heap[0] : NULL;
}

void deadline_trim(void) {
    if (count)
        return;
    free(heap);
    heap = NULL;
    capacity = 0;
}
