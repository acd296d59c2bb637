#include "client/ctl/stream/together.h"

#include "client/ctl/base/session.h"
#include "client/ctl/base/stop.h"

/* Copies of each job's operands, in whole words. A job's tag is the number of its row. */
static uint64_t rooms[MOST_TOGETHER][SMALL_JOB / 8 + 3];
static size_t unanswered;

static bool copy_operand(gpujob_array operand, void *copy, bool back) {
    const gpujob_storage *storage = operand.data;
    size_t bytes = local_bytes(operand);
    if (operand.place == GPUJOB_STORED)
        return back ? storage->write(storage->context, 0, copy, bytes)
                    : storage->read(storage->context, 0, copy, bytes);
    memcpy(back ? operand.data : copy, back ? copy : operand.data, bytes);
    return true;
}

/* Copies what the job reads, or copies `back` what it wrote. Points the job at the copies. */
static bool copy_operands(gpujob_job *job, bool back) {
    gpujob_array *operands[] = {&job->input, &job->aux, &job->output, NULL};
    uint64_t *copy = rooms[job->tag];
    for (size_t i = 0; operands[i]; copy += (local_bytes(*operands[i++]) + 7) / 8) {
        gpujob_array *operand = operands[i];
        bool is_written =
            operand == &job->output || (operand == &job->aux && job->op == GPUJOB_QUANTIZE);
        if (operand->place != GPUJOB_STORED && operand->place != GPUJOB_PLAIN)
            continue;
        if (is_written == back && !copy_operand(*operand, copy, back))
            return false;
        *operand = gpujob_plain(copy, operand->type, operand->count);
    }
    return true;
}

static bool collect(gpujob_result *results) {
    gpujob_result collected[MOST_TOGETHER];
    for (size_t count; unanswered; unanswered -= count) {
        if (!session_check(
                gpujob_wait(session(), collected, MOST_TOGETHER, session_wait_ms(), &count), NULL))
            return false;
        for (size_t i = 0; i < count; i++)
            results[collected[i].tag] = collected[i];
    }
    return true;
}

bool run_together(gpujob_job *jobs, size_t count, gpujob_result *results) {
    gpujob_job packed[MOST_TOGETHER];
    if (!collect(results)) /* an earlier line of a batch may have given up on jobs in the rooms */
        return false;
    for (size_t i = 0; i < count; i++) {
        jobs[i].tag = i;
        jobs[i].timeout_us = microseconds_left();
        packed[i] = jobs[i];
        if (!may_continue() || !copy_operands(&packed[i], false))
            return false;
    }
    bool going =
        session_check(gpujob_submit(session(), packed, count, session_wait_ms(), &unanswered),
                      NULL) &&
        collect(results);
    for (size_t i = 0; i < count; i++) {
        if (unanswered)
            gpujob_cancel(session(), i);
        going = going && (results[i].status || copy_operands(&jobs[i], true));
    }
    return going;
}
