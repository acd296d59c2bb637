#include "client/lib/connection/replies.h"

#include <endian.h>

#include "client/lib/base/result.h"
#include "client/lib/connection/outgoing.h"

enum {
    SLOTS = 1 << 14,
    MOST_IN_FLIGHT = SLOTS / 2, /* so that a free slot is always near */
};

static const uint64_t LATE_REPLY = 20 * MILLISECONDS; /* after its job's deadline */

struct reply_slot {
    uint64_t id; /* 0 while it is free */
    uint64_t credit_bytes;
    struct sent_job *job; /* NULL once it is abandoned */
};

/* The first that is taken after `slot`, or of all for NULL. */
static struct reply_slot *next_taken(const struct reply_table *table, struct reply_slot *slot) {
    for (slot = slot ? slot + 1 : table->slots; table->count && slot < table->slots + SLOTS; slot++)
        if (slot->id)
            return slot;
    return NULL;
}

static struct reply_slot *find(const struct reply_table *table, uint64_t id) {
    return table->count && id && table->slots[id % SLOTS].id == id ? &table->slots[id % SLOTS]
                                                                   : NULL;
}

static bool is_doubtful(const struct reply_slot *slot) { return slot->job && slot->job->failure; }

bool replies_have_credit(const struct link *link, uint64_t inline_bytes) {
    const struct reply_table *table = &link->replies;
    return !table->count || (table->count < MIN(link->welcome.credit_jobs, MOST_IN_FLIGHT) &&
                             table->bytes + inline_bytes <= link->welcome.credit_bytes);
}

bool replies_expect(struct link *link, struct sent_job *sent, struct job *job,
                    uint64_t inline_bytes, struct failure *failure) {
    struct reply_table *table = &link->replies;
    if (!table->slots && !(table->slots = calloc(SLOTS, sizeof *table->slots)))
        return fail_with_errno(failure, "cannot keep track of jobs");
    do
        sent->id = job->id = ++table->last_id;
    while (table->slots[job->id % SLOTS].id);
    if (!outgoing_add_job(link, job, inline_bytes))
        return fail_with_errno(failure, "cannot encode the job");
    table->slots[job->id % SLOTS] = (struct reply_slot){job->id, inline_bytes, sent};
    table->count++;
    table->bytes += inline_bytes;
    sent->expires =
        job->timeout_us ? clock_read() + job->timeout_us * MICROSECONDS + LATE_REPLY : NEVER;
    link->changed |= sent->expires < table->alarm;
    table->alarm = MIN(table->alarm, sent->expires);
    return true;
}

/* `failure` is NULL for success. */
static void answer(struct link *link, struct reply_slot *slot, const gpujob_result *failure) {
    struct reply_table *table = &link->replies;
    struct sent_job *job = slot->job;
    link->changed = true;
    if (!job)
        return;
    slot->job = NULL;
    if (job->failure || failure) {
        table->doubtful -= job->failure != NULL;
        result_keep(&job->failure, failure);
    }
    job->next_answered = NULL;
    *(table->first_answered ? &table->last_answered->next_answered : &table->first_answered) = job;
    table->last_answered = job;
}

static void resolve(struct link *link, struct reply_slot *slot, const gpujob_result *failure) {
    answer(link, slot, failure);
    slot->id = 0;
    link->replies.count--;
    link->replies.bytes -= slot->credit_bytes;
}

/* Of a job that writes only plain memory nothing can show, unless its reply is copied there. */
static gpujob_result result_for(const struct sent_job *job, const struct failure *failure) {
    gpujob_result result = result_of_failure(failure);
    if (job && !job->writes_buffer && result.effect == GPUJOB_MAY_HAVE_RUN)
        result.effect = GPUJOB_DID_NOT_RUN;
    return result;
}

static void resolve_or_doubt(struct link *link, struct reply_slot *slot,
                             const struct failure *failure) {
    gpujob_result result = result_for(slot->job, failure);
    if (slot->job && slot->job->recallable && result.effect == GPUJOB_MAY_HAVE_RUN) {
        result_keep(&slot->job->failure, &result);
        link->replies.doubtful++;
    } else {
        resolve(link, slot, &result);
    }
}

void replies_abandon(struct link *link, struct sent_job *sent, const struct failure *why) {
    struct reply_slot *slot = find(&link->replies, sent->id);
    struct failure failure = *why;
    failure.stage = STAGE_NONE;
    failure.effect = EFFECT_MAY_HAVE_RUN;
    gpujob_result result = result_for(sent, &failure);
    outgoing_add_note(link, NOTE_KNOWN, sent->id);
    (is_doubtful(slot) ? resolve : answer)(link, slot, &result);
}

bool replies_find_overdue(struct link *link, uint64_t now, bool abandon) {
    struct reply_table *table = &link->replies;
    struct failure why;
    bool found = false;
    fail(&why, STATUS_TIMED_OUT, "the job's deadline passed, and gpujobd does not answer");
    table->alarm = NEVER;
    for (struct reply_slot *slot = NULL; (slot = next_taken(table, slot));) {
        if (!slot->job || slot->job->expires > now) {
            table->alarm = MIN(table->alarm, slot->job ? slot->job->expires : NEVER);
        } else if (abandon) {
            outgoing_add_note(link, NOTE_CANCEL, slot->id);
            replies_abandon(link, slot->job, &why);
        } else {
            found = true;
        }
    }
    return found;
}

static bool deliver(struct reply_array array, struct bytes bytes) {
    if (array.data && bytes.size == array.bytes)
        memcpy(array.data, bytes.data, bytes.size);
    return !array.data || bytes.size == array.bytes;
}

bool replies_take(struct link *link, struct bytes message) {
    struct reader reader = reader_over(message.data, message.size);
    while (!reader_at_end(&reader)) {
        struct reply reply;
        struct failure failure;
        struct reply_slot *slot =
            decode_reply(&reader, &reply, &failure) ? find(&link->replies, reply.id) : NULL;
        if (!slot || is_doubtful(slot))
            return false;
        struct sent_job *job = slot->job;
        if (failure.status) {
            resolve_or_doubt(link, slot, &failure);
            if (!slot->id && (!job || job->writes_buffer))
                outgoing_add_note(link, NOTE_KNOWN, reply.id);
            continue;
        }
        if (job) {
            if (!deliver(job->arrays[0], reply.output) || !deliver(job->arrays[1], reply.extra))
                return false;
            job->tallies = reply.tallies;
        }
        resolve(link, slot, NULL);
    }
    return true;
}

void replies_lose(struct link *link, const struct failure *why) {
    struct failure failure = *why;
    failure.effect = EFFECT_MAY_HAVE_RUN;
    if (failure.stage == STAGE_VALIDATE)
        failure.stage = STAGE_NONE;
    for (struct reply_slot *slot = NULL; (slot = next_taken(&link->replies, slot));) {
        if (!is_doubtful(slot))
            resolve_or_doubt(link, slot, &failure);
    }
}

void replies_resolve_doubts(struct link *link, const struct bytes *applied) {
    for (size_t i = 0; applied && i < applied->size / sizeof(struct applied_job); i++) {
        const struct applied_job *record = (const struct applied_job *)applied->data + i;
        struct reply_slot *slot = find(&link->replies, le64toh(record->id));
        if (slot && is_doubtful(slot)) {
            slot->job->tallies = (struct tallies){.left_out = le64toh(record->left_out)};
            resolve(link, slot, NULL);
        }
    }
    for (struct reply_slot *slot = NULL; (slot = next_taken(&link->replies, slot));) {
        if (!is_doubtful(slot))
            continue;
        gpujob_result result = *slot->job->failure;
        if (applied)
            result.effect = GPUJOB_DID_NOT_RUN;
        outgoing_add_note(link, NOTE_KNOWN, slot->id);
        resolve(link, slot, &result);
    }
}
