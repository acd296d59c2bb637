#include "daemon/process/service.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/device.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/store.h"
#include "daemon/process/command.h"

/* A drain hurries after DRAIN_MS, and the units' TimeoutStopSec leaves it time to end. */
enum { LONGEST_TICK_MS = 5000, TICKS_PER_WATCHDOG = 4, DRAIN_MS = 20000 };

static struct {
    int leash, signals, tick_timer, drain_timer;
    struct watch stop_watch, tick_watch, drain_watch;
    bool stopping, stalled;
} service;

static int tick_ms(void) {
    uint64_t watchdog_us;
    if (sd_watchdog_enabled(false, &watchdog_us) <= 0)
        return LONGEST_TICK_MS;
    uint64_t share = divide_up(watchdog_us, 1000 * TICKS_PER_WATCHDOG);
    return share < LONGEST_TICK_MS ? (int)share : LONGEST_TICK_MS;
}

static void set_timer(int timer, int period_ms) {
    struct timespec period = timespec_of(period_ms * MILLISECONDS);
    timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
}

/* Takes one event from a timer, the signals or the leash. */
static bool consume(int descriptor) {
    struct signalfd_siginfo largest_event;
    return read(descriptor, &largest_event, sizeof largest_event) > 0;
}

/* A thread that a preloaded tool started before main does not have the signals blocked. */
static void pass_to_main_thread(int number) { tgkill(getpid(), getpid(), number); }

bool service_open(struct failure *failure) {
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) /* as it is under nohup */
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    for (int number = SIGHUP; number <= SIGTERM; number++)
        if (sigismember(&stopping, number))
            sigaction(
                number,
                &(struct sigaction){.sa_handler = pass_to_main_thread, .sa_flags = SA_RESTART},
                NULL);
    signal(SIGPIPE, SIG_IGN);

    service.leash = store_claim(LEASH);
    service.signals = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    service.tick_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    service.drain_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return (service.signals >= 0 && service.tick_timer >= 0 && service.drain_timer >= 0) ||
           fail_with_errno(failure, "cannot watch signals and timers");
}

bool service_is_private(void) { return service.leash >= 0; }
bool service_is_stopping(void) { return service.stopping; }

int service_stop_descriptor(void) { return service_is_private() ? service.leash : service.signals; }

static void report(struct server *server) {
    struct server_health health = server_health(server);
    if (!health.progressing && !service.stalled)
        log_message(LOG_WARNING, "the device makes no progress, so the watchdog goes unfed");
    service.stalled = !health.progressing;
    const char *state = service.stalled ? "Stalled" : service.stopping ? "Draining" : "Serving";
    sd_notifyf(false,
               "%sSTATUS=%s on %s: %" PRIu64 " clients, %" PRIu64 " jobs pending, %" PRIu64 " done",
               service.stalled ? "" : "WATCHDOG=1\n", state, device->device_name, health.clients,
               health.jobs_pending, health.jobs_done);
}

static void on_tick(void *server) {
    if (consume(service.tick_timer))
        report(server);
}

static void on_drain_timeout(void *server) {
    if (consume(service.drain_timer))
        server_stop(server, true);
}

/* A second request hurries, and so does the end of a command, which leaves nobody to wait for. */
static void on_stop_request(void *server) {
    consume(service_stop_descriptor());
    bool hurry = service.stopping || service_is_private();
    if (!service.stopping) {
        log_message(LOG_INFO, "stopping once the jobs in hand are answered");
        sd_notify(false, "STOPPING=1");
        set_timer(service.drain_timer, DRAIN_MS);
    }
    service.stopping = true;
    server_stop(server, hurry);
}

static void watch(int descriptor, struct watch *kept, struct watch watch) {
    *kept = watch;
    loop_watch(descriptor, EPOLLIN, kept);
}

void service_attend(struct server *server) {
    watch(service_stop_descriptor(), &service.stop_watch, (struct watch){on_stop_request, server});
    watch(service.drain_timer, &service.drain_watch, (struct watch){on_drain_timeout, server});
    if (store_is_supervised()) {
        watch(service.tick_timer, &service.tick_watch, (struct watch){on_tick, server});
        set_timer(service.tick_timer, tick_ms());
        report(server);
        sd_notify(false, "READY=1");
    }
    if (service_is_private())
        send(service.leash, "", 1, MSG_DONTWAIT);
}

int service_report_waiting(const char *reason) {
    sd_notifyf(false, "WATCHDOG=1\nSTATUS=%.*s", (int)strcspn(reason, "\n"), reason);
    return tick_ms();
}
