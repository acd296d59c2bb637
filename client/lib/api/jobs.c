/* Running, submitting and collecting jobs. A job whose plain operands are small goes to the daemon
 * as it is. Any other runs in chunks, to its end, in the thread that submits it. */
#include "client/lib/api/connection.h"
#include "client/lib/base/result.h"
#include "client/lib/chunk/chunk.h"
#include "client/lib/job/send.h"

static bool run_in_chunks(gpujob *connection, struct flight *flight, const struct checked_job *job,
                          struct failure *failure) {
    if (!flight_check_inputs(&connection->flights, flight, job, failure))
        return false;
    gpujob_result result;
    chunks_run(&connection->flights, &connection->buffers, job, &result);
    flight_end(&connection->flights, flight, &result);
    return true;
}

/* Returns the job's flight, which may have failed already; or NULL where the job was not taken. */
static struct flight *start(gpujob *connection, struct wait *wait, bool queued,
                            const gpujob_job *given, struct failure *failure) {
    struct flights *flights = &connection->flights;
    struct checked_job job;
    bool valid = job_check(&job, given, &connection->buffers, failure);
    /* A queued job goes inline for as long as it can, since that lets it overlap with others. */
    bool is_inline = valid && fits_inline(&connection->link, &job) &&
                     (queued || job_plain_bytes(&job) <= QUICK_INLINE_BYTES);
    valid = is_inline || (valid && job_check_overlap(&job, failure));
    struct flight *flight = flight_new(flights, &job, given->tag, queued, failure);
    if (!flight)
        return NULL;
    wait->expires = job.expires;
    if (valid && flight_take_turn(flights, wait, flight, &job, failure) &&
        (is_inline ? flight_send(flights, wait, flight, &job, failure)
                   : run_in_chunks(connection, flight, &job, failure)))
        return flight;
    if (wait_was_cut_short(failure) && !job_has_expired(&job)) {
        flight_discard(flights, flight);
        return NULL;
    }
    gpujob_result result = result_of_failure(failure);
    flight_end(flights, flight, &result);
    return flight;
}

gpujob_status gpujob_run(gpujob *connection, const gpujob_job *job, gpujob_result *result) {
    gpujob_result unwanted;
    result = result ? result : &unwanted;
    LOCK(&connection->link);
    link_check(&connection->link);
    struct failure failure;
    struct wait wait = usual_wait(&connection->link);
    wait.brief = true;
    struct flight *flight = start(connection, &wait, false, job, &failure);
    if (flight) {
        flight_await(&connection->flights, &wait, flight, result);
    } else {
        *result = result_of_failure(&failure);
        result->tag = job->tag;
    }
    return result->status ? report_result(result) : GPUJOB_OK;
}

gpujob_status gpujob_submit(gpujob *connection, const gpujob_job *jobs, size_t count,
                            int timeout_ms, size_t *submitted) {
    LOCK(&connection->link);
    link_check(&connection->link);
    struct wait wait = {.timeout_ms = timeout_ms, .brief = true};
    gpujob_status status = GPUJOB_OK;
    size_t taken = 0;
    while (!status && taken < count) {
        struct failure failure;
        const struct flight *flight = start(connection, &wait, true, &jobs[taken], &failure);
        taken += flight != NULL;
        if (!flight)
            status = report_failure(&failure);
        else if (flight->sent.failure && flight->sent.failure->status == GPUJOB_SIGNALLED)
            status = report_result(flight->sent.failure);
    }
    link_flush(&connection->link);
    if (submitted)
        *submitted = taken;
    return status;
}

static bool has_result(void *subject) {
    struct flights *flights = subject;
    flights_settle(flights);
    return flights->results;
}

gpujob_status gpujob_wait(gpujob *connection, gpujob_result *results, size_t capacity,
                          int timeout_ms, size_t *collected) {
    struct link *link = &connection->link;
    struct flights *flights = &connection->flights;
    struct failure failure;
    *collected = 0;
    if (!capacity)
        return report_invalid("gpujob_wait needs room for at least one result");
    LOCK(link);
    struct wait wait = {.timeout_ms = timeout_ms, .brief = flights->flying};
    if (!wait_until(link, &wait, has_result, flights, &failure))
        return report_failure(&failure);
    while (*collected < capacity) {
        if (has_result(flights))
            flight_collect(flights, flights->results, &results[(*collected)++]);
        else if (!flights->flying || !link_receive(link))
            break;
    }
    return GPUJOB_OK;
}

gpujob_status gpujob_cancel(gpujob *connection, uint64_t tag) {
    LOCK(&connection->link);
    flights_cancel(&connection->flights, tag);
    return GPUJOB_OK;
}

gpujob_status gpujob_acknowledge(gpujob *connection, uint64_t tag) {
    LOCK(&connection->link);
    flights_acknowledge(&connection->flights, tag);
    return GPUJOB_OK;
}
