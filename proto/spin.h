/* Waiting awake for the other end of a ring. Keeping the processor is fastest, but where processors
 * are short the other end may need this one. So a wait keeps it only briefly, and after waits in
 * which that did not pay, ever more of the next ones yield from their start.
 *
 * Each look reads the clock, which paces it, so a pause instruction would only add to the delay. */
#pragma once

#include "proto/system.h"

#define KEEPING_TIME (20 * MICROSECONDS)
/* Even waits that pay may be holding up a third process. */
#define LONGEST_WITHOUT_YIELD (200 * MICROSECONDS)
enum { MOST_WAITS_THAT_YIELD = 255 };

/* Starts as zeros. */
struct spinner {
    uint64_t keep_until; /* 0 between waits */
    uint64_t yielded_at;
    unsigned waits_to_yield, backoff;
    bool is_trying; /* this wait began by keeping the processor, and has not given that up */
};

/* For each look that found nothing. Returns false if the caller should yield before the next. */
static inline bool spinner_keeps(struct spinner *spinner, uint64_t now) {
    if (!spinner->keep_until) {
        spinner->is_trying = !spinner->waits_to_yield;
        spinner->waits_to_yield -= !spinner->is_trying;
        spinner->keep_until = now + KEEPING_TIME;
    }
    if (spinner->is_trying && now >= spinner->keep_until) {
        spinner->is_trying = false;
        spinner->waits_to_yield = spinner->backoff;
        spinner->backoff = MIN(2 * spinner->backoff + 1, MOST_WAITS_THAT_YIELD);
    }
    if (spinner->is_trying && now - spinner->yielded_at < LONGEST_WITHOUT_YIELD)
        return true;
    spinner->yielded_at = now;
    return false;
}

static inline void spinner_end_wait(struct spinner *spinner) {
    if (spinner->is_trying)
        spinner->backoff /= 2;
    spinner->is_trying = false;
    spinner->keep_until = 0;
}
