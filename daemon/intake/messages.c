#include "daemon/intake/messages.h"

#include <inttypes.h>

#include "daemon/base/metrics.h"
#include "daemon/intake/admit.h"
#include "daemon/intake/disconnect.h"
#include "daemon/intake/resolve.h"
#include "daemon/schedule/failed_inputs.h"
#include "daemon/schedule/scheduler.h"
#include "daemon/transport/ring.h"

enum { JOBS_IN_A_TURN = 448, MESSAGES_IN_A_TURN = 64 };

/* One message on its way through. */
struct intake {
    struct client *client;
    struct message *message;
    struct reader reader;
    const struct failure *refusal;
    UT_array cancelled, known;
    struct entry entry;
    struct job asked;
    const struct admitted_job *last; /* NULL unless the last entry was a job that is now queued */
};

static void take_note(struct intake *intake, const struct entry *entry) {
    struct job_note note = {entry->subject, intake->client->received};
    intake->last = NULL;
    if (entry->note == NOTE_FREE) {
        failed_inputs_forget(intake->client, client_buffer(intake->client, entry->subject));
        client_free_buffer(intake->client, entry->subject);
    } else {
        utarray_push_back(entry->note == NOTE_CANCEL ? &intake->cancelled : &intake->known, &note);
    }
}

/* Both fail only for what ends the connection. */
static bool offer(struct intake *intake, struct admitted_job *job, bool resolved,
                  struct failure *failure) {
    enum admission admission = resolved ? admit_job(job, failure) : REFUSED;
    intake->last = admission == ADMITTED ? job : NULL;
    if (admission != ADMITTED) {
        job_discard(job);
        refuse_job(intake->client, &intake->asked, failure);
    }
    return admission != BEYOND_CREDIT;
}

/* A stream's jobs mostly differ only in where their data is, and skip most of the checks. */
static bool take_entry(struct intake *intake, struct failure *failure) {
    struct admitted_job *job = job_new();
    struct job *asked = &intake->asked;
    struct reader start = intake->reader;
    if (intake->last && decode_alike(&intake->reader, &intake->entry, asked) &&
        resolve_alike(asked, intake->last, job))
        return offer(intake, job, true, failure);

    intake->reader = start;
    enum decoded decoded = decode_entry(&intake->reader, &intake->entry, asked, failure);
    if (decoded == DECODED_GARBAGE || intake->entry.note != NOTE_NONE) {
        job_discard(job);
        if (decoded != DECODED_GARBAGE)
            take_note(intake, &intake->entry);
        return decoded != DECODED_GARBAGE;
    }
    job->client = intake->client;
    if (intake->refusal)
        *failure = *intake->refusal;
    return offer(intake, job,
                 decoded == DECODED && !intake->refusal && job_validate(asked, failure) &&
                     resolve_job(asked, intake->message, job, failure),
                 failure);
}

static void apply_notes(struct intake *intake) {
    if (utarray_len(&intake->cancelled)) {
        utarray_sort(&intake->cancelled, compare_notes);
        scheduler_cancel(intake->client, &intake->cancelled);
    }
    for (struct job_note *note = NULL; (note = utarray_next(&intake->known, note));)
        failed_inputs_know(intake->client, note->id, note->sequence);
}

static bool take_entries(struct intake *intake, struct failure *failure) {
    static const UT_icd NOTE = {sizeof(struct job_note), NULL, NULL, NULL};
    utarray_init(&intake->cancelled, &NOTE);
    utarray_init(&intake->known, &NOTE);
    /* Jobs that are refused count too, or one message could call for a million replies. */
    uint64_t most = intake->client->received + limits.values[LIMIT_CREDIT_JOBS];
    bool sound = true;
    while (sound && !reader_at_end(&intake->reader))
        sound = take_entry(intake, failure) && (intake->client->received <= most ||
                                                fail_beyond_credit(LIMIT_CREDIT_JOBS, failure));
    apply_notes(intake);
    utarray_done(&intake->cancelled);
    utarray_done(&intake->known);
    return sound;
}

static bool check_envelope(const struct message *message, struct failure *failure) {
    if (message->multipart)
        return fail(failure, STATUS_PROTOCOL_ERROR, "a malformed message: it has several frames");
    return message->size <= limits.values[LIMIT_MESSAGE] ||
           fail(failure, STATUS_LIMIT, "a message has %zu bytes, and the daemon's --%s is %" PRIu64,
                message->size, limit_option(LIMIT_MESSAGE), limits.values[LIMIT_MESSAGE]);
}

static bool check_token(struct intake *intake, struct failure *failure) {
    uint8_t token[TOKEN_SIZE];
    return (decode_token(&intake->reader, token) &&
            memcmp(token, intake->client->token, TOKEN_SIZE) == 0) ||
           fail(failure, STATUS_PROTOCOL_ERROR,
                "a malformed entry in the ring: its size or its token is wrong");
}

static void take_from(struct client *client, struct message *message,
                      const struct failure *refusal) {
    struct intake intake = {.client = client,
                            .message = message,
                            .reader = reader_over(message->data, message->size),
                            .refusal = refusal};
    struct failure failure;
    if (client_is_open(client) &&
        !(check_token(&intake, &failure) && check_envelope(message, &failure) &&
          take_entries(&intake, &failure)))
        disconnect_offender(client, &failure);
}

/* NULL for a message that is to be ignored. */
static struct client *sender_by_token(const struct message *message) {
    struct reader reader = reader_over(message->data, message->size);
    uint8_t token[TOKEN_SIZE];
    struct client *client = decode_token(&reader, token) ? client_with_token(token) : NULL;
    if (client && message->cut_off) {
        disconnect_offender(client, message->cut_off);
        return NULL;
    }
    return client && channel_accepts(&client->channel, message, client->user) ? client : NULL;
}

static void take_message(struct message *message, const struct failure *refusal) {
    struct client *client = message->sender;
    if (!client && (client = sender_by_token(message)))
        for (struct message *earlier; (earlier = ring_overtaken(client->channel));) {
            take_from(client, earlier, refusal);
            message_unref(earlier);
        }
    if (client)
        take_from(client, message, refusal);
}

/* A lone job's client waits for it, so it starts before the next message is read. Otherwise such
 * clients fall into step, and each waits for the daemon's work on all of them. */
bool messages_take(const struct failure *refusal) {
    uint64_t before = metrics.received;
    unsigned taken = 0;
    for (struct message *message; taken < MESSAGES_IN_A_TURN &&
                                  metrics.received < before + JOBS_IN_A_TURN &&
                                  (message = transports_receive());) {
        take_message(message, refusal);
        message_unref(message);
        taken++;
        if (metrics.received == before + 1 && scheduler_has_vacancy())
            break;
    }
    return taken;
}
