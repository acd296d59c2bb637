#include "daemon/schedule/scheduler.h"

#include <utlist.h>

#include "daemon/base/device.h"
#include "daemon/execute/batch.h"
#include "daemon/execute/host.h"
#include "daemon/execute/lane.h"
#include "daemon/schedule/answer.h"
#include "daemon/schedule/deadlines.h"
#include "daemon/schedule/failed_inputs.h"
#include "daemon/schedule/hazards.h"
#include "daemon/schedule/queue.h"
#include "daemon/schedule/turns.h"

enum {
    JOBS_IN_A_TURN = 256, /* of one client, before the next has its turn */
    HUGE_LANES = 4,
    LANES_OF_A_CLIENT = 2,
};

/* After this long in one turn of the loop, the device takes the jobs that are left. */
static const uint64_t HOST_TIME_IN_A_TURN = 100 * MICROSECONDS;

/* Whether a client's first job may start. If not, the client waits for the job in its way. */
static bool way_is_clear(struct client *client) {
    const struct admitted_job *ahead = hazards_job_in_the_way(client->queue);
    if (ahead) {
        hazards_join_lines(client);
        turns_wait(client, ahead->launch ? &ahead->launch->waiters : &ahead->client->followers);
    }
    return !ahead;
}

static void run_on_host(struct admitted_job *job) {
    struct failure failure;
    struct tallies tallies;
    bool done = failed_inputs_check(job, &failure) && host_run(job, &tallies, &failure);
    loop_now = clock_read();
    if (done)
        answer_success(job, &tallies);
    else
        answer_failure(job, &failure);
}

/* A client's other jobs are taken to be like its first, and follow that one into a batch. */
bool scheduler_run_on_host(void) {
    if (!turns_are_due(TRACK_HOST))
        return false;
    uint64_t end = clock_read() + HOST_TIME_IN_A_TURN;
    for (struct client *client; (client = turns_take(TRACK_HOST)); turns_add(client)) {
        if (loop_now > end || !host_is_quicker(client->queue, client->waiting))
            client->queue->tries_host = false;
        else if (way_is_clear(client))
            run_on_host(queue_take(client));
    }
    return true;
}

static void add_to_batch(struct launch *launch, struct admitted_job *job) {
    struct failure failure;
    if (failed_inputs_check(job, &failure) && batch_add(launch, job, &failure))
        hazards_record(job);
    else
        answer_failure(job, &failure);
}

static void take_batch_turn(struct launch *launch, struct client *client) {
    for (unsigned taken = 0; taken < JOBS_IN_A_TURN && !batch_is_full(launch); taken++) {
        struct admitted_job *job = client->queue;
        if (!job || job->track != TRACK_BATCH || !way_is_clear(client))
            break;
        if (batch_can_take(job))
            add_to_batch(launch, queue_take(client));
        else
            job->track = TRACK_LANE;
    }
    turns_add(client);
}

bool scheduler_fill_batch(void) {
    struct launch *launch = turns_are_due(TRACK_BATCH) ? batch_vacant() : NULL;
    if (!launch)
        return false;
    for (struct client *client; !batch_is_full(launch) && (client = turns_take(TRACK_BATCH));)
        take_batch_turn(launch, client);
    if (launch->count)
        batch_start(launch);
    return true;
}

/* By one client, or by all for NULL. */
static unsigned lanes_held(const struct client *client, enum track track) {
    unsigned held = 0;
    for (unsigned lane = 0; lane < LANES; lane++) {
        const struct admitted_job *job = lane_job(lane);
        held += job && job->track == track && (!client || job->client == client);
    }
    return held;
}

/* Returns whether a client had a turn. */
static bool give_lane_turn(enum track track) {
    if (!turns_are_due(track) || (track == TRACK_HUGE && lanes_held(NULL, track) == HUGE_LANES))
        return false;
    struct launch *launch = lane_vacant();
    struct client *client = launch ? turns_take(track) : NULL;
    if (!client || lanes_held(client, track) == LANES_OF_A_CLIENT || !way_is_clear(client))
        return client;
    struct admitted_job *job = queue_take(client);
    struct failure failure;
    if (failed_inputs_check(job, &failure)) {
        lane_start(launch, job);
        hazards_record(job);
    } else {
        answer_failure(job, &failure);
    }
    turns_add(client);
    return true;
}

/* Huge jobs go first: they have only their share of the lanes, and a stream of smaller ones would
 * never leave them one. */
bool scheduler_fill_lanes(void) {
    bool any = false;
    while (give_lane_turn(TRACK_HUGE) || give_lane_turn(TRACK_LANE))
        any = true;
    return any;
}

static void answer_launch(struct launch *launch) {
    device_examine(&launch->failure);
    hazards_release(launch);
    turns_wake(&launch->waiters);
    turns_add(launch->jobs[0]->client); /* which may have had all the lanes that it may have */
    for (uint32_t i = 0; i < launch->count; i++) {
        struct failure failure;
        const struct tallies *tallies = launch_take_result(launch->jobs[i], &failure);
        if (tallies)
            answer_success(launch->jobs[i], tallies);
        else
            answer_failure(launch->jobs[i], &failure);
    }
    launch->count = 0;
}

bool scheduler_collect(void) {
    bool any = false;
    for (struct launch *launch; (launch = batch_ended()) || (launch = lane_ended()); any = true)
        answer_launch(launch);
    return queues_expire() || any;
}

uint64_t scheduler_next_deadline(void) {
    return deadline_soonest() ? deadline_soonest()->deadline : NEVER;
}

void scheduler_withdraw(struct client *client, const struct failure *failure) {
    while (client->queue)
        queue_withdraw(client->queue, failure);
}

void scheduler_cancel(struct client *client, const UT_array *sorted_notes) {
    struct failure failure;
    fail(&failure, STATUS_CANCELLED, "the job was cancelled before it began");
    struct admitted_job *waiting, *next;
    DL_FOREACH_SAFE(sorted_notes ? client->queue : NULL, waiting, next) {
        if (notes_find(sorted_notes, waiting->id, waiting->sequence))
            queue_withdraw(waiting, &failure);
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        const struct admitted_job *job = lane_job(lane);
        if (job && (!client || job->client == client) &&
            (!sorted_notes || notes_find(sorted_notes, job->id, job->sequence)))
            lane_cancel(lane);
    }
}

void scheduler_trim(void) {
    jobs_trim();
    hazards_trim();
    deadline_trim();
}
