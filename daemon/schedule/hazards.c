#include "daemon/schedule/hazards.h"

#include <utlist.h>

#include "daemon/schedule/range_set.h"

/* What one wave of a launch touches of one buffer: a wave of thousands of jobs is still one lookup.
 */
struct reservation {
    struct launch *launch;
    struct hazards *hazards;
    struct range_set reads, writes;
    uint32_t last_slot;              /* of the wave's jobs on this buffer */
    bool journalled;                 /* is one of them */
    struct reservation *prev, *next; /* of the buffer */
    struct reservation *next_of_launch;
};

struct access {
    struct hazards *hazards;
    struct byte_range range;
    bool writes;
};

struct accesses {
    unsigned count;
    struct access each[2 * ROLE_END];
};

/* Stands for a named buffer's journal, at an address that no buffer has. A journalled job writes it
 * and any other write reads it, so a journalled job is the only write in flight. */
static const struct byte_range journal_range = {0, 1};

static struct reservation *pool;

static void add_journal_accesses(const struct admitted_job *job, struct accesses *accesses) {
    struct named_job named = job_as_named(job);
    bool journalled = named_job_is_journalled(&named, &job->task);
    FOR_EACH_ROLE (role, job->named_roles & job->written_roles) {
        accesses->each[accesses->count++] =
            (struct access){job->buffers[role]->hazards, journal_range, journalled};
    }
}

__attribute__((always_inline)) static inline void list_accesses(const struct admitted_job *job,
                                                                struct accesses *accesses) {
    accesses->count = 0;
    FOR_EACH_ROLE (role, job->buffer_roles) {
        if (job->task.spans[role].count)
            accesses->each[accesses->count++] =
                (struct access){job->buffers[role]->hazards, operand_range(job, role),
                                job->written_roles >> role & 1};
    }
    if (job->named_roles)
        add_journal_accesses(job, accesses);
}

static bool conflicts_with(const struct accesses *ours, const struct admitted_job *other) {
    struct accesses theirs;
    list_accesses(other, &theirs);
    for (const struct access *a = ours->each; a < ours->each + ours->count; a++)
        for (const struct access *b = theirs.each; b < theirs.each + theirs.count; b++)
            if (a->hazards == b->hazards && (a->writes || b->writes) &&
                bytes_overlap(a->range, b->range))
                return true;
    return false;
}

static const struct admitted_job *running_in_the_way(const struct accesses *accesses,
                                                     const struct launch *chain, bool *follows) {
    for (const struct access *access = accesses->each; access < accesses->each + accesses->count;
         access++) {
        struct reservation *reservation;
        DL_FOREACH(access->hazards->reservations, reservation) {
            if (!range_set_overlaps(&reservation->writes, access->range) &&
                !(access->writes && range_set_overlaps(&reservation->reads, access->range)))
                continue;
            if (reservation->launch == chain && !reservation->journalled) {
                *follows |= reservation->last_slot >= chain->wave;
                continue;
            }
            struct admitted_job **job = reservation->launch->jobs + reservation->last_slot;
            while (!conflicts_with(accesses, *job))
                job--;
            return *job;
        }
    }
    return NULL;
}

/* The nearest job ahead in a line that conflicts. Waiting for the nearest means that each job that
 * leaves a long line wakes one client and not all. */
static const struct admitted_job *waiting_in_the_way(const struct admitted_job *job,
                                                     const struct accesses *accesses) {
    struct client *client = job->client;
    FOR_EACH_ROLE (role, job->named_roles) {
        const struct line_place *first = job->buffers[role]->hazards->line;
        const struct line_place *own = client->in_line ? &client->places[role] : NULL;
        if (!first || own == first)
            continue;
        const struct line_place *ahead = own ? own : first; /* the last comes before the first */
        do {
            ahead = ahead->prev;
            if (ahead->client != client && conflicts_with(accesses, ahead->client->queue))
                return ahead->client->queue;
        } while (ahead != first);
    }
    return NULL;
}

static bool reads_what_none_writes(const struct admitted_job *job) {
    FOR_EACH_ROLE (role, job->buffer_roles) {
        if (job->buffers[role]->hazards->writers || job->buffers[role]->hazards->line)
            return false;
    }
    return !(job->buffer_roles & job->written_roles);
}

const struct admitted_job *hazards_job_in_the_way(const struct admitted_job *job,
                                                  const struct launch *chain, bool *follows) {
    if (reads_what_none_writes(job))
        return NULL;
    struct accesses accesses;
    list_accesses(job, &accesses);
    const struct admitted_job *ahead = waiting_in_the_way(job, &accesses);
    return ahead ? ahead : running_in_the_way(&accesses, chain, follows);
}

void hazards_join_lines(struct client *client) {
    if (client->in_line)
        return;
    FOR_EACH_ROLE (role, client->queue->named_roles) {
        struct line_place *place = &client->places[role];
        *place =
            (struct line_place){.client = client, .hazards = client->queue->buffers[role]->hazards};
        DL_APPEND(place->hazards->line, place);
        client->in_line = true;
    }
}

void hazards_leave_lines(struct client *client) {
    FOR_EACH_ROLE (role, client->queue->named_roles) {
        DL_DELETE(client->places[role].hazards->line, &client->places[role]);
    }
    client->in_line = false;
}

/* One wave fills at a time and its reservations go first, so only the first can be the wave's. */
static struct reservation *reservation_of(struct hazards *hazards, struct launch *launch) {
    struct reservation *first = hazards->reservations;
    if (first && first->launch == launch && first->last_slot >= launch->wave)
        return first;
    struct reservation *reservation = pool ? pool : must_have(calloc(1, sizeof *reservation));
    pool = reservation->next_of_launch;
    reservation->launch = launch;
    reservation->hazards = hazards;
    reservation->journalled = false;
    reservation->reads.count = reservation->writes.count = 0;
    DL_PREPEND(hazards->reservations, reservation);
    LL_PREPEND2(launch->reservations, reservation, next_of_launch);
    return reservation;
}

void hazards_record(const struct admitted_job *job) {
    struct accesses accesses;
    list_accesses(job, &accesses);
    for (unsigned i = 0; i < accesses.count; i++) {
        const struct access *access = &accesses.each[i];
        struct reservation *reservation = reservation_of(access->hazards, job->launch);
        access->hazards->writers += access->writes && !reservation->writes.count;
        range_set_add(access->writes ? &reservation->writes : &reservation->reads, access->range);
        reservation->last_slot = job->slot;
        reservation->journalled |= job->task.journal != NULL;
    }
}

void hazards_release(struct launch *launch) {
    while (launch->reservations) {
        struct reservation *reservation = launch->reservations;
        launch->reservations = reservation->next_of_launch;
        reservation->hazards->writers -= reservation->writes.count != 0;
        DL_DELETE(reservation->hazards->reservations, reservation);
        LL_PREPEND2(pool, reservation, next_of_launch);
    }
}

void hazards_trim(void) {
    while (pool) {
        struct reservation *reservation = pool;
        pool = reservation->next_of_launch;
        free(reservation->reads.ranges);
        free(reservation->writes.ranges);
        free(reservation);
    }
}
