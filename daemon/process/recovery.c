#include "daemon/process/recovery.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/named/table.h"
#include "daemon/process/service.h"
#include "proto/system.h"

/* Either this much work or this much time before a fault ends a streak of them. */
enum { HEALTHY_JOBS = 8, HEALTHY_SECONDS = 60 };

enum { FAULTS_WITHOUT_DELAY = 2 };
static const double FIRST_DELAY = 0.5, LONGEST_DELAY = 30;

static double back_off_ended_at;

noreturn void recovery_restart(char *const *arguments, const struct failure *fault,
                               uint64_t jobs_done) {
    bool healthy =
        jobs_done >= HEALTHY_JOBS || clock_seconds() - back_off_ended_at >= HEALTHY_SECONDS;
    table->fault_streak = healthy ? 1 : table->fault_streak + 1;
    snprintf(table->fault, sizeof table->fault, "%s", fault->message);
    log_message(LOG_ERR, "%s; starting afresh", fault->message);
    service_report_waiting("Recovering from a fault");
    store_execute(arguments);
}

/* The refusal is the daemon's last word, which a client reads even if its hello is never read. */
static void refuse_one(int control_listener, const char *reason) {
    int client = accept4(control_listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return;
    struct control last_word = {0};
    fail(&last_word.failure, STATUS_RECOVERING, "%s", reason);
    control_send(client, &last_word, -1);
    close(client);
}

static bool refuse_for(int control_listener, double seconds, const char *reason) {
    double end = clock_seconds() + seconds, next_report = 0;
    for (double now; (now = clock_seconds()) < end;) {
        if (now >= next_report)
            next_report = now + service_report_waiting(reason) / 1000.0;
        struct pollfd events[] = {{service_stop_descriptor(), POLLIN, 0},
                                  {control_listener, POLLIN, 0}};
        poll(events, 2, (int)ceil((fmin(end, next_report) - now) * 1000));
        if (events[0].revents)
            return false;
        if (events[1].revents)
            refuse_one(control_listener, reason);
    }
    return true;
}

bool recovery_back_off(int control_listener) {
    if (table->fault[0] && table->fault_streak > FAULTS_WITHOUT_DELAY) {
        double doublings = (double)(table->fault_streak - FAULTS_WITHOUT_DELAY - 1);
        double delay = fmin(FIRST_DELAY * exp2(doublings), LONGEST_DELAY);
        char reason[2 * sizeof table->fault];
        snprintf(reason, sizeof reason,
                 "gpujobd waits %g s after %llu faults in a row; the last: %s", delay,
                 (unsigned long long)table->fault_streak, table->fault);
        log_message(LOG_WARNING, "%s", reason);
        if (!refuse_for(control_listener, delay, reason))
            return false;
    }
    table->fault[0] = '\0';
    back_off_ended_at = clock_seconds();
    return true;
}

void recovery_refuse_all(int control_listener, const char *reason) {
    refuse_for(control_listener, INFINITY, reason);
}
