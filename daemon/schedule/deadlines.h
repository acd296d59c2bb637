/* The waiting jobs that have a deadline, in a binary heap with the soonest on top. */
#pragma once

#include "daemon/client/admitted_job.h"

void deadline_add(struct admitted_job *job);
void deadline_remove(struct admitted_job *job);

/* NULL if there is none. */
struct admitted_job *deadline_soonest(void);

/* Gives the heap's memory back if it is empty. */
void deadline_trim(void);
