/* Whether a job gains from OpenMP's threads just now. They may be asleep, or the cores may be busy,
 * and a brief job is over before either ends. Times and costs are in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool team_is_wanted(uint64_t cost);

/* After each such job, with the time for which its caller waited for the other threads. */
void team_note_end(uint64_t cost, uint64_t waited);
