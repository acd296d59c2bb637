#include "client/ctl/stream/together.h"

#include "client/ctl/base/problem.h"
#include "client/ctl/base/session.h"
#include "client/ctl/base/stop.h"

#include <stdlib.h>

/* Copies of a job's operands. The job's tag points here. */
struct job_copies {
    gpujob_result result;
    bool is_awaited;
    uint64_t words[];
};

static uint64_t words_of(gpujob_array operand) { return (local_bytes(operand) + 7) / 8; }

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
static bool copy_operands(gpujob_job *job, struct job_copies *copies, bool back) {
    gpujob_array *operands[] = {&job->input, &job->aux, &job->output, NULL};
    uint64_t *copy = copies->words;
    for (size_t i = 0; operands[i]; copy += words_of(*operands[i++])) {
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

static bool pack(gpujob_job *job, struct job_copies **copies) {
    uint64_t words = words_of(job->input) + words_of(job->aux) + words_of(job->output);
    if (!(*copies = calloc(1, sizeof **copies + words * sizeof(uint64_t))))
        return refuse("out of memory");
    job->tag = (uintptr_t)*copies;
    job->timeout_us = microseconds_left();
    return may_continue() && copy_operands(job, *copies, false);
}

/* A result may be for a job that an earlier line of a batch gave up on. */
static bool await(const struct job_copies *copies) {
    gpujob_result collected[MOST_TOGETHER];
    for (size_t count; copies->is_awaited;) {
        if (!session_check(
                gpujob_wait(session(), collected, MOST_TOGETHER, session_wait_ms(), &count), NULL))
            return false;
        for (size_t i = 0; i < count; i++) {
            struct job_copies *answered;
            memcpy(&answered, &collected[i].tag, sizeof(void *));
            *answered = (struct job_copies){.result = collected[i]};
        }
    }
    return true;
}

bool run_together(const gpujob_job *jobs, size_t count, gpujob_result *results) {
    gpujob_job packed[MOST_TOGETHER];
    struct job_copies *all[MOST_TOGETHER] = {0};
    size_t submitted = 0;
    bool going = true;
    memcpy(packed, jobs, count * sizeof *jobs);
    for (size_t i = 0; going && i < count; i++)
        going = pack(&packed[i], &all[i]);
    going =
        going &&
        session_check(gpujob_submit(session(), packed, count, session_wait_ms(), &submitted), NULL);
    for (size_t i = 0; i < submitted && all[i]; i++)
        all[i]->is_awaited = true;
    for (size_t i = 0; going && i < count; i++) {
        gpujob_job job = jobs[i];
        going = await(all[i]) && (all[i]->result.status || copy_operands(&job, all[i], true));
        results[i] = all[i]->result;
    }
    for (size_t i = 0; i < count && all[i]; i++) {
        if (all[i]->is_awaited) /* and is never freed, since its job may still write to it */
            gpujob_cancel(session(), packed[i].tag);
        else
            free(all[i]);
    }
    return going;
}
