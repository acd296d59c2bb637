#include "client/ctl/base/session.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/stop.h"

#include <limits.h>

/* The daemon answers a deadline itself, and knows whether the job ran; this is time for that. */
enum { GRACE_MS = 500 };

enum { USUAL_WAIT_MS = 5 * 60 * 1000 };

/* Never closed: exiting frees all that it holds, and waits for nothing. */
static gpujob *connection;

static bool interrupted(void *context) {
    (void)context;
    return stop_signalled();
}

int session_wait_ms(void) {
    uint64_t left = microseconds_left();
    if (!left)
        return USUAL_WAIT_MS;
    return left / 1000 < INT_MAX - GRACE_MS ? (int)(left / 1000) + GRACE_MS : INT_MAX;
}

bool session_connect(const char *endpoint) {
    gpujob_options options = {endpoint, session_wait_ms(), .interrupted = interrupted};
    return connection || session_check(gpujob_connect(&connection, &options), NULL);
}

gpujob *session(void) { return connection; }

static enum exit_status exit_status_of(gpujob_status status) {
    switch (status) {
    case GPUJOB_NO_DAEMON:
    case GPUJOB_DISCONNECTED:
        return EXIT_NO_DAEMON;
    case GPUJOB_DEVICE_ERROR:
    case GPUJOB_RECOVERING:
    case GPUJOB_BUFFER_LOST:
        return EXIT_DEVICE_ERROR;
    case GPUJOB_TIMED_OUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_FAILED;
    }
}

static const char *way_out(const gpujob_result *result) {
    if (result->effect == GPUJOB_MAY_HAVE_RUN && !strstr(result->message, "may have run"))
        return "; the job may have run";
    if (result->status == GPUJOB_DOES_NOT_FIT)
        return "; use --overflow saturate or a wider type";
    return "";
}

bool session_check_result(const gpujob_result *result, const char *subject) {
    if (result->status == GPUJOB_OK)
        return true;
    char device[sizeof result->device_name + 64] = "";
    const char *name = strstr(result->message, result->device_name) ? "" : result->device_name;
    if (result->device_code)
        snprintf(device, sizeof device, " (%s%scode %d, at stage %s)", name, *name ? ", " : "",
                 result->device_code, gpujob_stage_name(result->stage));
    return fail_with(exit_status_of(result->status), "%s%s%s%s%s", subject ? subject : "",
                     subject ? ": " : "", result->message, device, way_out(result));
}

bool session_check(gpujob_status status, const char *subject) {
    return status == GPUJOB_OK || session_check_result(gpujob_error(), subject);
}

bool session_run(gpujob_job job, gpujob_result *result, const char *subject) {
    job.timeout_us = microseconds_left();
    return may_continue() && session_check(gpujob_run(connection, &job, result), subject);
}

bool session_copy(gpujob_array output, gpujob_array input, const char *subject) {
    return may_continue() && session_check(gpujob_copy(connection, output, input), subject);
}

json_t *session_report(const char *endpoint) {
    char *text = NULL;
    if (!session_connect(endpoint) || !session_check(gpujob_report(connection, &text), NULL))
        return NULL;
    json_error_t error;
    json_t *report = scope_json(json_loads(scope_memory(text), 0, &error));
    return report ? report : refuse_with_null("the daemon's report is not JSON: %s", error.text);
}
