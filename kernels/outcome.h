/* What came of a task, in the words that a client gets. */
#pragma once

#include "kernels/backend.h"

/* For a call on the backend that failed. `action` says what could not be done. Returns false. */
bool failure_of_device(struct failure *failure, const struct backend *backend, device_code code,
                       enum stage stage, const char *action);

/* For an outcome that is no success. */
void failure_of_task(struct failure *failure, const struct backend *backend,
                     const struct task *task, const struct outcome *outcome);
