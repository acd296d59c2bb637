#include "daemon/execute/lane_run.h"

#include "daemon/base/device.h"
#include "daemon/named/remainders.h"

static bool writes_named(const struct named_job *named, const struct task *task) {
    for (int role = 0; role < ROLE_END; role++)
        if (named->buffers[role] && role_is_written(&task->recipe, role))
            return true;
    return false;
}

/* After an error that the device survived, the journal makes the job wholly done or not begun, so
 * that the buffer's other users can carry on. Returns whether it is done. */
static bool settle_from_journal(struct lane_run *run, const struct task *task) {
    struct outcome outcome;
    device->replay(run->stream, task, &outcome);
    run->tallies = outcome.tallies;
    if (outcome.status == STATUS_NOT_FOUND)
        run->failure.effect = EFFECT_DID_NOT_RUN;
    if (outcome.status == STATUS_OK)
        run->failure.status = STATUS_OK;
    return outcome.status == STATUS_OK;
}

static bool run_once(struct lane_run *run, const struct named_job *named, struct task *task) {
    if (!named_job_begin(named, task, &run->failure))
        return false;
    /* An atomic task asks its watcher only before it writes. */
    bool firm = writes_named(named, task) && task->recipe.kind != KIND_ATOMIC;
    bool done = task_run(device, run->stream, task, firm ? run->firm_watcher : run->watcher,
                         &run->tallies, &run->failure);
    if (!done && task->journal && run->failure.effect == EFFECT_MAY_HAVE_RUN && !device->lost())
        done = settle_from_journal(run, task);
    done = done && named_job_forget_totals(named, task, run->stream, &run->failure);
    named_job_end(named, task, done ? EFFECT_RAN : effect_on_named(&run->failure), &run->tallies);
    return done;
}

/* Only running an add shows how much room its exact totals need. */
static bool run_recorded(struct lane_run *run, const struct named_job *named, struct task *task) {
    struct failure *failure = &run->failure;
    while (named_job_make_room(named, task, failure)) {
        if (run_once(run, named, task))
            return true;
        if (failure->status != STATUS_LIMIT ||
            !remainders_grow(named->buffers[ROLE_OUTPUT], failure->offenders.count, run->stream,
                             failure))
            break;
        failure->status = STATUS_OK;
    }
    return false;
}

/* Private memory that takes a job's named outputs until the job is known to have succeeded. */
struct scratch_outputs {
    struct open_buffer *buffers[ROLE_END];
    char *arena;
};

static void scratch_release(struct scratch_outputs *scratch) {
    for (int role = 0; role < ROLE_END; role++)
        if (scratch->buffers[role])
            buffer_destroy(scratch->buffers[role]);
}

/* A small output takes the part of the arena that it would have had inline. */
static bool take_scratch(struct lane_run *run, struct scratch_outputs *scratch, unsigned role,
                         struct span *span) {
    uint64_t bytes = span_bytes(span);
    if (bytes <= INLINE_LIMIT) {
        span->memory = MEMORY_HOST;
        span->address = memset(scratch->arena, 0, bytes);
        scratch->arena += INLINE_LIMIT;
        return true;
    }
    scratch->buffers[role] = buffer_allocate(run->user, bytes, &run->failure);
    span->address = scratch->buffers[role] ? scratch->buffers[role]->address : NULL;
    return span->address;
}

static void commit(struct lane_run *run, const struct named_job *outputs,
                   const struct task *written) {
    if (!named_job_begin(outputs, &run->task, &run->failure))
        return;
    bool done = true;
    FOR_EACH_ROLE (role, run->scratch_roles) {
        done = done && device_copy(run->stream, run->task.spans[role], written->spans[role],
                                   run->firm_watcher, &run->failure);
    }
    done = done && named_job_forget_totals(outputs, &run->task, run->stream, &run->failure);
    named_job_end(outputs, &run->task, done ? EFFECT_RAN : EFFECT_MAY_HAVE_RUN, &run->tallies);
}

static void run_through_scratch(struct lane_run *run) {
    __attribute__((cleanup(scratch_release))) struct scratch_outputs scratch = {
        .arena = run->spare_arena};
    struct task task = run->task;
    struct named_job inputs = run->named,
                     outputs = {.applied_log = inputs.applied_log, .id = inputs.id};
    FOR_EACH_ROLE (role, run->scratch_roles) {
        if (!take_scratch(run, &scratch, role, &task.spans[role]))
            return;
        outputs.buffers[role] = inputs.buffers[role];
        inputs.buffers[role] = NULL;
    }
    if (run_recorded(run, &inputs, &task))
        commit(run, &outputs, &task);
    else if (!run->roles_written_in_place)
        run->failure.effect = EFFECT_DID_NOT_RUN;
}

static void attempt(struct lane_run *run) {
    run->failure.status = STATUS_OK;
    if (run->scratch_roles)
        run_through_scratch(run);
    else
        run_recorded(run, &run->named, &run->task);
}

static void upload(struct lane_run *run, unsigned role) {
    struct span *span = &run->task.spans[role], copy = *span;
    copy.memory = MEMORY_DEVICE;
    if (span->memory != MEMORY_HOST || device->allocate(span_bytes(span), &copy.address))
        return;
    if (!device_copy(run->stream, copy, *span, run->firm_watcher, &(struct failure){0})) {
        device->release(copy.address, span_bytes(&copy));
        return;
    }
    *span = copy;
    run->uploaded_roles |= 1U << role;
}

void lane_run_upload(struct lane_run *run) {
    upload(run, ROLE_INDEX);
    upload(run, ROLE_INPUT);
}

static void release_uploads(struct lane_run *run) {
    FOR_EACH_ROLE (role, run->uploaded_roles) {
        device->release(run->task.spans[role].address, span_bytes(&run->task.spans[role]));
    }
    run->uploaded_roles = 0;
}

void lane_run_withdraw(struct lane_run *run) {
    fail(&run->failure, STATUS_CANCELLED, "the job was cancelled before it began");
    release_uploads(run);
}

/* Memory that was freed a moment ago may still be on its way back. */
void lane_run_job(struct lane_run *run) {
    const struct failure *failure = &run->failure;
    attempt(run);
    if (failure->status && failure->stage == STAGE_ALLOCATE &&
        failure->effect == EFFECT_DID_NOT_RUN) {
        blocking_await_releases();
        attempt(run);
    }
    release_uploads(run);
}
