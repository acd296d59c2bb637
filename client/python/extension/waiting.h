/* Waiting without the GIL, while signal handlers still run. */
#pragma once

#include "core.h"
#include "proto/system.h"

/* The longest that a wait goes without looking for signals. */
#define SIGNAL_PERIOD 0.05

/* A deadline is by clock_seconds, and may be infinite. */
double deadline_after(double seconds);
int milliseconds_of(double seconds);

void gil_release(void);
void gil_retake(void);

/* Evaluates a library call without the GIL. */
#define UNLOCKED(call)                                                                             \
    __extension__({                                                                                \
        gil_release();                                                                             \
        gpujob_status unlocked_status = (call);                                                    \
        gil_retake();                                                                              \
        unlocked_status;                                                                           \
    })

/* After gil_release: runs the signal handlers, and says whether one has raised. A thread that let
 * the GIL go in another way counts as interrupted. */
bool is_interrupted(void *unused);

/* Threads that wait for each other sleep until there is news of anything, and then look again. */
bool news_await(double deadline);
void news_announce(void);
