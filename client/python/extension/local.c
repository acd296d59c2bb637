#include "local.h"

#include <math.h>
#include <omp.h>

#include "client/lib/base/public.h"
#include "kernels/cpu/cpu.h"
#include "kernels/outcome.h"
#include "proto/validate.h"
#include "waiting.h"

enum { BRIEF_BYTES = 32 << 10 }; /* a job this small is over before another thread could start */

static int running, pauses; /* jobs without the GIL; forks under way */
static _Thread_local int running_here;

struct job_watch {
    struct watcher watcher;
    double deadline, next_look;
};

static bool may_proceed(struct watcher *watcher) {
    struct job_watch *watch = (struct job_watch *)watcher;
    double now = clock_seconds();
    if (now >= watch->deadline)
        return false;
    if (now < watch->next_look)
        return true;
    watch->next_look = now + SIGNAL_PERIOD;
    return !is_interrupted(NULL);
}

static const struct backend *cpu(void) {
    static const struct backend *opened;
    return opened ? opened : (opened = cpu_backend_open());
}

static bool make_task(struct task *task, struct planned_job *job, struct failure *failure) {
    static const uint8_t PLACES[] = {[GPUJOB_SCALAR] = PLACE_SCALAR, [GPUJOB_PLAIN] = PLACE_INLINE};
    static const uint8_t MEMORY[] = {[GPUJOB_SCALAR] = MEMORY_SCALAR, [GPUJOB_PLAIN] = MEMORY_HOST};
    struct job checked = {.recipe = recipe_of(&job->fields)};
    struct byte_range ranges[ROLE_END];
    for (int role = 0; role < ROLE_END; role++) {
        const gpujob_array *array = job_array(job, role);
        uint64_t bits = array->place == GPUJOB_PLAIN ? (uintptr_t)array->data : array->bits;
        checked.operands[role] = (struct operand){.place = PLACES[array->place],
                                                  .type = array->type,
                                                  .count = array->count,
                                                  .bits = bits};
        task->spans[role] = (struct span){.memory = MEMORY[array->place],
                                          .type = array->type,
                                          .count = array->count,
                                          .bits = bits};
        ranges[role] = (struct byte_range){bits, bits + span_bytes(&task->spans[role])};
    }
    if (!job_validate(&checked, failure))
        return false;
    task->recipe = checked.recipe;
    return job_validate_overlap(&task->recipe, ranges, failure);
}

static bool is_brief(const struct task *task) {
    uint64_t bytes = 0;
    for (int role = 0; role < ROLE_END; role++)
        bytes += span_bytes(&task->spans[role]);
    return bytes <= BRIEF_BYTES;
}

static bool run_without_gil(const struct task *task, double deadline, struct outcome *outcome) {
    while (pauses && !running_here)
        if (!news_await(INFINITY))
            return false;
    struct job_watch watch = {{may_proceed}, deadline, clock_seconds() + SIGNAL_PERIOD};
    running++, running_here++;
    gil_release();
    cpu()->run(NULL, task, &watch.watcher, outcome);
    gil_retake();
    running--, running_here--;
    news_announce();
    return !PyErr_Occurred();
}

/* Where several threads run jobs, the first has the cores. OpenMP's setting is this thread's own,
 * but other libraries share it. */
static bool run_task(const struct task *task, double deadline, struct outcome *outcome) {
    int usual_threads = core.one_thread || running ? omp_get_max_threads() : 0;
    bool ended = true;
    if (usual_threads)
        omp_set_num_threads(1);
    if (is_brief(task))
        cpu()->run(NULL, task, &(struct watcher){watcher_always}, outcome);
    else
        ended = run_without_gil(task, deadline, outcome);
    if (usual_threads)
        omp_set_num_threads(usual_threads);
    return ended;
}

bool local_run(struct planned_job *job, double deadline, gpujob_result *result) {
    const struct backend *backend = cpu();
    struct task task = {0};
    struct outcome outcome;
    struct failure failure;
    if (!make_task(&task, job, &failure)) {
        *result = result_of_failure(&failure);
        return true;
    }
    if (!run_task(&task, deadline, &outcome))
        return false;
    result->status = GPUJOB_OK;
    result->clamped = outcome.tallies.clamped;
    result->flushed = outcome.tallies.flushed;
    result->left_out = outcome.tallies.left_out;
    if (outcome.status == STATUS_OK)
        return true;
    failure_of_task(&failure, backend, &task, &outcome);
    if (failure.status == STATUS_CANCELLED) {
        failure.status = STATUS_TIMED_OUT;
        strcpy(failure.message, "the job's deadline passed while it ran");
    }
    *result = result_of_failure(&failure);
    return true;
}

PyObject *local_pause(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    pauses++;
    while (running > running_here)
        if (!news_await(INFINITY))
            return NULL;
    return Py_NewRef(Py_None);
}

void local_resume(bool in_child) {
    pauses = in_child ? 0 : pauses - 1;
    running = in_child ? running_here : running;
    news_announce();
}
