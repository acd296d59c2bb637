#include "waiting.h"

#include <linux/futex.h>
#include <math.h>
#include <sys/syscall.h>

/* Set while this thread is without the GIL. A signal handler's own calls nest. */
static _Thread_local PyThreadState *suspended;

/* A futex, since unlike a condition variable it wakes for a signal and survives a fork. */
static uint32_t edition;
static bool has_sleepers;

double deadline_after(double seconds) {
    return isinf(seconds) ? seconds : clock_seconds() + seconds;
}

int milliseconds_of(double seconds) {
    return seconds > INT_MAX / 1000 ? GPUJOB_FOREVER : (int)ceil(fmax(seconds, 0) * 1e3);
}

void gil_release(void) { suspended = PyEval_SaveThread(); }

void gil_retake(void) {
    PyThreadState *state = suspended;
    suspended = NULL;
    PyEval_RestoreThread(state);
}

bool is_interrupted(void *Py_UNUSED(unused)) {
    if (!suspended)
        return true;
    gil_retake();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    gil_release();
    return raised;
}

bool news_await(double deadline) {
    double seconds = fmax(fmin(deadline - clock_seconds(), SIGNAL_PERIOD), 0);
    struct timespec limit = {.tv_nsec = (long)(seconds * 1e9)};
    uint32_t seen = edition;
    has_sleepers = true;
    gil_release();
    syscall(SYS_futex, &edition, FUTEX_WAIT_PRIVATE, seen, &limit);
    gil_retake();
    return PyErr_CheckSignals() == 0;
}

void news_announce(void) {
    if (!has_sleepers)
        return;
    has_sleepers = false;
    __atomic_add_fetch(&edition, 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &edition, FUTEX_WAKE_PRIVATE, INT_MAX);
}
