/* Jobs that run in this process, on the daemon's own checks and CPU kernels. */
#pragma once

#include "plan.h"

/* Every array must be plain, contiguous and aligned. False only if a signal handler raised. */
bool local_run(struct planned_job *job, double deadline, gpujob_result *result);

/* A fork waits for other threads' jobs, as the child would inherit the kernels' locks taken. */
PyObject *local_pause(PyObject *module, PyObject *nothing);
void local_resume(bool in_child);
