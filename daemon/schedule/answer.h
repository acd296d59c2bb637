/* The end of an admitted job. Either call gives it its one reply and retires it. */
#pragma once

#include "daemon/client/admitted_job.h"

void answer_success(struct admitted_job *job, const struct tallies *tallies);
void answer_failure(struct admitted_job *job, const struct failure *failure);
