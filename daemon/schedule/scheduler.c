#include "daemon/schedule/scheduler.h"

#include <utlist.h>

#include "daemon/base/device.h"
#include "daemon/execute/batch.h"
#include "daemon/execute/host.h"
#include "daemon/execute/lane.h"
#include "daemon/schedule/answer.h"
#include "daemon/schedule/deadlines.h"
#include "daemon/schedule/failed_inputs.h"
#include "daemon/schedule/gather.h"
#include "daemon/schedule/hazards.h"
#include "daemon/schedule/queue.h"
#include "daemon/schedule/turns.h"

enum {
    JOBS_IN_A_TURN = 256,         /* of one client, before the next has its turn */
    BATCHED_CROWD_UPDATES = 1024, /* a larger crowd is quicker on a lane than in one block */
    HUGE_LANES = 4,
    LANES_OF_A_CLIENT = 2,
    MEDIUM_BATCHES_OF_A_CLIENT = 2,
};

/* After this long in one turn of the loop, the device takes the jobs that are left. */
static const uint64_t HOST_TIME_IN_A_TURN = 100 * MICROSECONDS;

/* Whether a client's first job may start, if need be behind the jobs of `chain`: a batch, a lane
 * or NULL. If not, the client waits for the job in its way. */
static bool way_is_clear(struct client *client, struct launch *chain) {
    bool follows = false;
    const struct admitted_job *ahead = hazards_job_in_the_way(client->queue, chain, &follows);
    if (ahead) {
        hazards_join_lines(client);
        turns_wait(client, ahead->launch ? &ahead->launch->waiters : &ahead->client->followers);
    } else if (follows && client->queue->track < TRACK_LANE) {
        batch_begin_wave(chain);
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
        else if (way_is_clear(client, NULL))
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

/* Returns whether the client's turn is over. A job that suits a crowd first joins its target's line
 * and lets the clients that are due have their turns, so that theirs line up behind it. */
static bool take_crowd_turn(struct launch *batch, struct client *client) {
    if (!client->in_line) {
        hazards_join_lines(client);
        return true;
    }
    struct launch *lane = lane_vacant();
    struct admitted_job *job = gather_crowd(client, lane ? CROWD_UPDATES : BATCHED_CROWD_UPDATES);
    struct failure failure;
    if (!job)
        return false;
    if (job->task.index.count > BATCHED_CROWD_UPDATES) {
        job->track = TRACK_LANE;
        lane_start(lane, job, NULL);
    } else if (!batch_add(batch, job, &failure)) {
        gather_disperse(job, NULL, &failure);
        return true;
    }
    hazards_record(job);
    return true;
}

static bool stretches_a_chain(const struct launch *launch, const struct admitted_job *job) {
    bool follows = false;
    return batch_can_stretch(launch, job) && !hazards_job_in_the_way(job, launch, &follows) &&
           follows;
}

/* A batch for medium jobs also takes the small ones among them. */
static void take_batch_turn(struct launch *launch, enum track track, struct client *client) {
    if (track == TRACK_MEDIUM && !launch->count &&
        batches_held(client) >= MEDIUM_BATCHES_OF_A_CLIENT)
        return;
    for (unsigned taken = 0; taken < JOBS_IN_A_TURN; taken++) {
        struct admitted_job *job = client->queue;
        if (!job || job->track > track ||
            (batch_is_full(launch) && !stretches_a_chain(launch, job)))
            break;
        if (!way_is_clear(client, batch_can_chain(launch, job) ? launch : NULL))
            break;
        if (!batch_can_take(job))
            job->track = TRACK_LANE;
        else if (job->named_roles && crowd_suits(job) && take_crowd_turn(launch, client))
            break;
        else
            add_to_batch(launch, queue_take(client));
    }
    turns_add(client);
}

static bool fill_batch(enum track track) {
    struct launch *launch = turns_are_due(track) ? batch_vacant(track) : NULL;
    if (!launch)
        return false;
    for (struct client *client; !batch_is_full(launch) && (client = turns_take(track));)
        take_batch_turn(launch, track, client);
    if (launch->count)
        batch_start(launch);
    return true;
}

bool scheduler_has_vacancy(void) { return turns_are_due(TRACK_SMALL) && batch_vacant(TRACK_SMALL); }

bool scheduler_fill_batches(void) {
    bool any = fill_batch(TRACK_SMALL);
    return fill_batch(TRACK_MEDIUM) || any;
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

static struct launch *lane_to_follow(const struct admitted_job *job) {
    const struct admitted_job *ahead = hazards_job_in_the_way(job, NULL, &(bool){false});
    return ahead && lane_can_follow(job, ahead) ? ahead->launch : NULL;
}

/* Returns whether a client had a turn. */
static bool give_lane_turn(enum track track) {
    if (!turns_are_due(track) || (track == TRACK_HUGE && lanes_held(NULL, track) == HUGE_LANES))
        return false;
    struct launch *launch = lane_vacant();
    struct client *client = launch ? turns_take(track) : NULL;
    if (!client || lanes_held(client, track) == LANES_OF_A_CLIENT)
        return client;
    struct launch *ahead = lane_to_follow(client->queue);
    if (!way_is_clear(client, ahead))
        return true;
    struct admitted_job *job = queue_take(client);
    struct failure failure;
    if (failed_inputs_check(job, &failure)) {
        lane_start(launch, job, ahead);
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

/* For a job that has been in a launch. `tallies` is NULL for a failure. */
static void conclude(struct admitted_job *job, const struct tallies *tallies,
                     const struct failure *failure) {
    if (job->crowd) {
        gather_disperse(job, tallies, failure);
    } else if (tallies) {
        answer_success(job, tallies);
    } else if (failure->status == STATUS_LIMIT && job->task.journal && job->track < TRACK_LANE) {
        job->track = TRACK_LANE; /* which can give its exact totals more room */
        queue_put_back(job);
    } else {
        answer_failure(job, failure);
    }
}

/* Starts the waves that a failure kept from running, without the jobs that now fail for it. So the
 * device need not know what depends on what. */
static void start_again(struct launch *launch, uint32_t first, uint32_t end) {
    for (uint32_t slot = first; slot < end; slot++) {
        struct admitted_job *job = launch->jobs[slot];
        struct failure failure;
        if (job->task.after == slot)
            batch_begin_wave(launch);
        if (failed_inputs_check(job, &failure)) {
            batch_add_again(launch, job);
            hazards_record(job);
        } else {
            launch_drop(job);
            conclude(job, NULL, &failure);
        }
    }
    if (launch->count)
        batch_start(launch);
}

static void answer_launch(struct launch *launch) {
    device_examine(&launch->failure);
    hazards_release(launch);
    turns_wake(&launch->waiters);
    turns_add(launch->jobs[0]->client); /* which may have had all the launches that it may have */
    uint32_t results = launch_results(launch), count = launch->count;
    for (uint32_t i = 0; i < results; i++) {
        struct failure failure;
        const struct tallies *tallies = launch_take_result(launch->jobs[i], &failure);
        conclude(launch->jobs[i], tallies, &failure);
    }
    launch->count = launch->wave = 0;
    start_again(launch, results, count);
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
