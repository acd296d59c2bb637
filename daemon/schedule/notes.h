/* The notes of one message that name jobs. Those that cancel are gathered and sorted so that one
 * pass over a client's jobs serves them all, however many there are. */
#pragma once

#include <stdint.h>
#include <utarray.h>

struct job_note {
    uint64_t id;
    uint64_t sequence; /* of the client's first job after the note */
};

static inline int compare_notes(const void *left, const void *right) {
    const struct job_note *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* The note about a job that came before it, or NULL. */
static inline const struct job_note *notes_find(const UT_array *sorted, uint64_t id,
                                                uint64_t sequence) {
    struct job_note key = {.id = id};
    const struct job_note *note = utarray_find(sorted, &key, compare_notes);
    return note && sequence < note->sequence ? note : NULL;
}
