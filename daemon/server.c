/* The loop. Each turn answers the launches that have ended, sends the replies, takes new jobs in
 * and starts those that are ready. Between turns it spins while work is likely, and else sleeps. */
#include "daemon/server.h"

#include <malloc.h>
#include <sched.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "daemon/client/outbox.h"
#include "daemon/execute/batch.h"
#include "daemon/execute/crowd.h"
#include "daemon/execute/host.h"
#include "daemon/execute/lane.h"
#include "daemon/intake/connections.h"
#include "daemon/intake/disconnect.h"
#include "daemon/intake/messages.h"
#include "daemon/named/saved_state.h"
#include "daemon/schedule/scheduler.h"
#include "daemon/transport/ring.h"
#include "daemon/transport/zeromq.h"

/* Being woken costs as much as a small job, so the loop stays awake when work is likely soon: just
 * after other work, and while work on the device is young. A batch's end wakes nobody, so for one
 * it stays awake longer than any takes. */
static const uint64_t SPIN_AFTER_WORK = 300 * MICROSECONDS;
static const uint64_t SPIN_FOR_LANE = 3 * MILLISECONDS;
static const uint64_t SPIN_FOR_BATCH = 50 * MILLISECONDS;

/* While rings are active, these are the loop's only system calls. */
static const uint64_t EPOLL_WHILE_WORKING = 50 * MICROSECONDS;
static const uint64_t EPOLL_WHILE_SPINNING = 10 * MICROSECONDS;

/* How long a lost device has to fail the work that it holds. */
static const uint64_t LOSS_PATIENCE = 300 * MILLISECONDS;

/* Pooled and cached memory goes back once the daemon has had no job for this long. */
static const uint64_t QUIET_TIME = 1 * SECONDS;

static bool collect(void) {
    bool any = scheduler_collect();
    return blocking_tasks_collect() || any;
}

static void send_replies(void) {
    struct failure failure;
    for (struct client *client; (client = outboxes_send(&failure));)
        (failure.status == STATUS_DISCONNECTED ? disconnect_with : disconnect_offender)(client,
                                                                                        &failure);
}

static bool take_messages(struct server *server) {
    bool any = messages_take(server->refusal.status ? &server->refusal : NULL);
    if (any)
        server->trim_at = loop_now + QUIET_TIME;
    return any;
}

/* Messages are taken after the replies are sent, since sending may swallow their wake-up. A
 * turn that has worked is followed by another. */
static bool turn(struct server *server) {
    bool worked = collect();
    if (device_loss())
        return true;
    worked |= scheduler_fill_lanes();
    send_replies();
    worked |= take_messages(server);
    bool ran_on_host = scheduler_run_on_host();
    if (ran_on_host)
        send_replies();
    worked |= scheduler_fill_batches();
    worked |= scheduler_fill_lanes();
    clients_sweep();
    return worked || ran_on_host;
}

static void trim_device(struct blocking_task *task) {
    (void)task;
    device->trim();
    malloc_trim(0);
}

static void free_task(struct blocking_task *task) { free(task); }

/* Freeing something asks for a trim too, but does not put off one that is due. */
static void trim_if_quiet(struct server *server) {
    if (server->trim_at == NEVER ? server->freed != metrics.freed
                                 : loop_now >= server->trim_at && metrics.unanswered)
        server->trim_at = loop_now + QUIET_TIME;
    if (loop_now < server->trim_at)
        return;
    server->trim_at = NEVER;
    server->freed = metrics.freed;
    scheduler_trim();
    struct blocking_task *task = must_have(malloc(sizeof *task));
    *task = (struct blocking_task){.work = trim_device, .finish = free_task};
    blocking_task_start(POOL_RELEASES, task);
}

static bool expects_work(const struct server *server) {
    uint64_t newest_lane = lanes_times().newest_start;
    if (newest_lane && device->runs_on_host) /* a job's threads need every core */
        return false;
    return loop_now - server->last_work < SPIN_AFTER_WORK ||
           loop_now - newest_lane < SPIN_FOR_LANE ||
           (batches_oldest() < NEVER && loop_now - server->last_work < SPIN_FOR_BATCH);
}

static void sleep_until_needed(struct server *server) {
    trim_if_quiet(server);
    uint64_t time = MIN(server->trim_at, scheduler_next_deadline());
    loop_poll(batches_oldest() < NEVER ? MIN(time, loop_now + MILLISECONDS) : time);
}

static bool poll_if_due(struct server *server, uint64_t period) {
    if (loop_now - server->last_poll < period)
        return false;
    server->last_poll = loop_now;
    loop_poll(0);
    return true;
}

/* A message on a ring needs no other thread to bring it, so the loop may keep its processor. */
static void spin_once(struct server *server) {
    rings_prepare();
    if (!rings_are_active() || !spinner_keeps(&server->spinner, loop_now))
        sched_yield();
}

static void pause_between_turns(struct server *server, bool worked) {
    if (worked) {
        server->last_work = loop_now;
        spinner_end_wait(&server->spinner);
        poll_if_due(server, EPOLL_WHILE_WORKING);
    } else if (expects_work(server)) {
        if (!poll_if_due(server, EPOLL_WHILE_SPINNING))
            spin_once(server);
    } else if (rings_are_active()) {
        rings_rest();
    } else {
        sleep_until_needed(server);
    }
}

static void refuse_new_work(struct server *server, const struct failure *reason) {
    connections_stop_listening();
    server->refusal = *reason;
    server->refusal.effect = EFFECT_DID_NOT_RUN;
}

static void refuse_waiting_jobs(struct server *server) {
    for (struct client *client = clients_open(); client; client = client->newer)
        scheduler_withdraw(client, &server->refusal);
}

/* Refuses what has arrived meanwhile, within reason, and sees the replies off. */
static void flush_replies(struct server *server) {
    uint64_t end = clock_read() + 20 * MILLISECONDS;
    transports_rouse();
    while (take_messages(server) && clock_read() < end)
        continue;
    send_replies();
    transports_stop();
}

static void answer_after_loss(struct server *server, struct failure *loss) {
    *loss = *device_loss();
    loss->effect = EFFECT_MAY_HAVE_RUN;
    refuse_new_work(server, loss);
    refuse_waiting_jobs(server);
    for (uint64_t end = loop_now + LOSS_PATIENCE; metrics.unanswered && loop_now < end;) {
        collect();
        sched_yield();
        loop_now = clock_read();
    }
    batches_abandon(loss);
    lanes_abandon(loss);
    scheduler_collect();
    flush_replies(server);
    disconnect_all_at_exit(loss);
}

enum server_end server_run(struct server *server, struct failure *failure) {
    for (;;) {
        loop_now = clock_read();
        bool worked = turn(server);
        if (device_loss()) {
            answer_after_loss(server, failure);
            return SERVER_DEVICE_LOST;
        }
        if (server->refusal.status && !metrics.unanswered)
            break;
        pause_between_turns(server, worked);
    }
    flush_replies(server);
    while (clients_open())
        disconnect_with(clients_open(), &server->refusal);
    return SERVER_STOPPED;
}

void server_stop(struct server *server, bool hurry) {
    struct failure reason;
    fail(&reason, STATUS_DISCONNECTED, "gpujobd is stopping");
    refuse_new_work(server, &reason);
    if (hurry) {
        refuse_waiting_jobs(server);
        scheduler_cancel(NULL, NULL);
    }
}

struct server_health server_health(struct server *server) {
    struct server_health health = {
        .progressing = batches_oldest() >= server->last_health &&
                       lanes_times().oldest_progress >= server->last_health,
        .clients = quota_totals().values[LIMIT_CONNECTIONS],
        .jobs_pending = metrics.unanswered,
        .jobs_done = metrics.answered - metrics.failed,
    };
    server->last_health = clock_read();
    return health;
}

bool server_open(struct server *server, const struct server_setup *setup, struct failure *failure) {
    *server = (struct server){.trim_at = NEVER};
    device = setup->backend;
    always_device = setup->always_device;
    limits = setup->limits;
    metrics.started = clock_read();
    host_open();
    return loop_open(failure) && batches_open(failure) && lanes_open(failure) &&
           crowds_open(failure) && named_start(failure) && saved_state_load(failure) &&
           zeromq_start(setup->job_listener, failure) &&
           connections_listen(setup->control_listener, failure);
}

bool server_close(void) {
    blocking_tasks_stop();
    clients_sweep();
    blocking_tasks_stop(); /* those that release the last clients' rings */
    crowds_close();
    lanes_close();
    batches_close();
    bool saved = saved_state_save();
    named_stop();
    scheduler_trim();
    users_stop();
    loop_close();
    return saved;
}
