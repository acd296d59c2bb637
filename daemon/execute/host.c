#include "daemon/execute/host.h"

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "kernels/cpu/cpu.h"

/* From starting a launch to seeing its end. */
static const uint64_t LAUNCH_TIME = 12 * MICROSECONDS;

static const struct backend *cpu;

void host_open(void) { cpu = cpu_backend_open(); }

bool host_is_quicker(const struct admitted_job *job, uint64_t jobs) {
    return cpu_cost(&job->task) * jobs <= LAUNCH_TIME;
}

bool host_run(struct admitted_job *job, struct tallies *tallies, struct failure *failure) {
    static _Alignas(64) char arena[MOST_ARENA_BYTES];
    job_place_inline(job, arena);
    metrics.on_host++;
    return task_run(cpu, NULL, &job->task, NULL, tallies, failure);
}
