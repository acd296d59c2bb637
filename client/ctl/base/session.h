/* The program's one connection, and the daemon's failures as problems with an exit status. */
#pragma once

#include "gpujob.h"

#include <jansson.h>

/* Does nothing when already connected. */
bool session_connect(const char *endpoint);
gpujob *session(void);

/* The longest that a wait may take. */
int session_wait_ms(void);

/* Each is true for success, and otherwise records a problem about `subject`, which may be NULL. */
bool session_check_result(const gpujob_result *result, const char *subject);
bool session_check(gpujob_status status, const char *subject);
bool session_run(gpujob_job job, gpujob_result *result, const char *subject);
bool session_copy(gpujob_array output, gpujob_array input, const char *subject);

/* Connects, and gives the daemon's state; NULL on failure. */
json_t *session_report(const char *endpoint);
