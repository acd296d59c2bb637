#include "daemon/schedule/gather.h"

#include <utlist.h>

#include "daemon/base/device.h"
#include "daemon/base/metrics.h"
#include "daemon/schedule/answer.h"
#include "daemon/schedule/failed_inputs.h"
#include "daemon/schedule/queue.h"
#include "daemon/schedule/turns.h"

static bool joins(struct crowd *crowd, struct admitted_job *job) {
    struct failure failure;
    return job && crowd_suits(job) && failed_inputs_check(job, &failure) && crowd_join(crowd, job);
}

/* For a client on no list, whose first job has joined. */
static void take_members(struct crowd *crowd, struct client *client) {
    do
        queue_take(client);
    while (joins(crowd, client->queue));
}

/* They may pass others in the line, who would wait for the crowd's first job anyway. */
static void take_from_line(struct crowd *crowd, struct hazards *target, struct client *but) {
    struct line_place *place, *next;
    DL_FOREACH_SAFE(target->line, place, next) {
        struct client *client = place->client;
        if (crowd->named.count == CROWD_JOBS)
            break;
        if (client == but || !joins(crowd, client->queue))
            continue;
        turns_remove(client);
        take_members(crowd, client);
        turns_add(client);
    }
}

struct admitted_job *gather_crowd(struct client *client, uint64_t most_updates) {
    struct admitted_job *first = client->queue;
    struct hazards *target = first->buffers[ROLE_OUTPUT]->hazards;
    bool has_company = (first->next && crowd_suits(first->next)) ||
                       (target->line && (target->line->client != client || target->line->next));
    struct crowd *crowd = has_company ? crowd_vacant(first, most_updates) : NULL;
    if (!crowd || !joins(crowd, first))
        return NULL;
    if (joins(crowd, first->next)) {
        queue_take(client);
        take_members(crowd, client);
    }
    take_from_line(crowd, target, client);
    if (crowd->named.count == 1) {
        crowd_vacate(crowd);
        return NULL;
    }
    if (client->queue == first)
        queue_take(client);
    return crowd_as_job(crowd);
}

void gather_disperse(struct admitted_job *job, const struct tallies *tallies,
                     const struct failure *failure) {
    struct crowd *crowd = (struct crowd *)job;
    uint32_t count = crowd->named.count;
    if (tallies) {
        metrics.crowded += count;
        for (uint32_t i = 0; i < count; i++) {
            struct tallies own = crowd_tallies(crowd, i);
            answer_success(crowd->members[i], &own);
        }
    } else if (failure->effect != EFFECT_DID_NOT_RUN || device_loss()) {
        for (uint32_t i = 0; i < count; i++)
            answer_failure(crowd->members[i], failure);
    } else {
        while (count--) {
            crowd->members[count]->runs_singly = true;
            queue_put_back(crowd->members[count]);
        }
    }
    crowd_vacate(crowd);
}
