/* Admission: a job that has been resolved joins its client's queue, if the credit and the limits
 * have room. Any other job gets its reply at once. Either way it takes the client's next sequence
 * number. */
#pragma once

#include "daemon/client/admitted_job.h"

enum admission { ADMITTED, REFUSED, BEYOND_CREDIT };

/* One that is not admitted is the caller's to refuse. */
enum admission admit_job(struct admitted_job *job, struct failure *failure);

void refuse_job(struct client *client, const struct job *job, const struct failure *failure);

bool fail_beyond_credit(enum limit passed, struct failure *failure);
