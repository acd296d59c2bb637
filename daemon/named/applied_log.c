/* A log is circular, with one slot more than it ever reports, so that the job being appended at a
 * crash tears nothing that counts. A lost log stays a day, for a client that is asleep or stopped.
 * Once recalled it stays a while longer, since the answer may be lost in a second crash.
 */
#include "daemon/named/applied_log.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/base/hold.h"
#include "daemon/base/limits.h"
#include "daemon/base/loop.h"
#include "daemon/named/table.h"

static_assert((MOST_CREDIT_JOBS + 1) * sizeof(struct applied_job) <= TABLE_LOG_BYTES, "a log fits");
static_assert((int)MOST_CONNECTIONS < (int)TABLE_LOGS, "lost logs have room");

enum { LINGER_SECONDS = 600, LOST_SECONDS = 24 * 3600 };

struct applied_log {
    struct applied_log_record *record;
    struct applied_job *slots;
    atomic_bool unsettled;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t new_slot_count;
static uint64_t first_maybe_free;

static uint64_t seconds_since_boot(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec;
}

static uint64_t index_of(const struct applied_log_record *record) {
    return (uint64_t)(record - table->logs);
}

static void set_state(struct applied_log_record *record, enum applied_log_state state) {
    record->changed_at = seconds_since_boot();
    record->state = state;
}

static void discard(struct applied_log_record *record) {
    record->state = APPLIED_LOG_FREE;
    if (record->appended)
        table_clear_slots(index_of(record));
    if (index_of(record) < first_maybe_free)
        first_maybe_free = index_of(record);
}

void applied_log_start(uint64_t credit_jobs) {
    /* Twice the credit, since replies need not leave quite in the order in which jobs end. */
    new_slot_count = 1 + MIN(2 * credit_jobs, MOST_CREDIT_JOBS);
    for (uint64_t i = 0; i < table->log_count; i++) {
        struct applied_log_record *record = &table->logs[i];
        if (record->state == APPLIED_LOG_OPEN || record->state == APPLIED_LOG_CUT_OFF)
            set_state(record, APPLIED_LOG_LOST);
    }
}

static void discard_expired(void) {
    static uint64_t next_sweep;
    uint64_t now = seconds_since_boot();
    if (now < next_sweep)
        return;
    next_sweep = now + LINGER_SECONDS;
    for (uint64_t i = 0; i < table->log_count; i++) {
        struct applied_log_record *record = &table->logs[i];
        uint64_t lifetime = record->state == APPLIED_LOG_LOST ? LOST_SECONDS : LINGER_SECONDS;
        if (record->state >= APPLIED_LOG_LOST && now - record->changed_at > lifetime)
            discard(record);
    }
}

/* Never an open one, since there are fewer connections than logs. */
static struct applied_log_record *least_needed(void) {
    struct applied_log_record *least = table->logs;
    for (struct applied_log_record *record = least; record < table->logs + TABLE_LOGS; record++)
        if (record->state == least->state ? record->changed_at < least->changed_at
                                          : record->state > least->state)
            least = record;
    return least;
}

static struct applied_log_record *find_room(void) {
    discard_expired();
    while (first_maybe_free < TABLE_LOGS && table->logs[first_maybe_free].state != APPLIED_LOG_FREE)
        first_maybe_free++;
    if (first_maybe_free == TABLE_LOGS)
        discard(least_needed());
    if (first_maybe_free >= table->log_count)
        table->log_count = first_maybe_free + 1;
    return &table->logs[first_maybe_free];
}

static bool map_slots(struct applied_log *log, struct applied_log_record *record,
                      struct failure *failure) {
    *log = (struct applied_log){.record = record};
    log->slots = table_map_slots(index_of(record), record->slot_count);
    return log->slots ||
           fail_with_errno(failure, "gpujobd cannot map a connection's log of applied jobs");
}

static void unmap_slots(struct applied_log *log) {
    if (log->slots)
        munmap(log->slots, log->record->slot_count * sizeof *log->slots);
}

struct applied_log *applied_log_open(const uint8_t token[TOKEN_SIZE], uid_t user,
                                     struct failure *failure) {
    HOLD(lock);
    struct applied_log_record *record = find_room();
    *record = (struct applied_log_record){.user = user, .slot_count = new_slot_count};
    memcpy(record->token, token, TOKEN_SIZE);
    struct applied_log log;
    if (!map_slots(&log, record, failure))
        return NULL;
    set_state(record, APPLIED_LOG_OPEN);
    return memcpy(must_have(malloc(sizeof log)), &log, sizeof log);
}

void applied_log_close(struct applied_log *log, bool keep) {
    unmap_slots(log);
    HOLD(lock);
    if (!keep)
        discard(log->record);
    else if (!log->unsettled)
        set_state(log->record, APPLIED_LOG_CUT_OFF);
    free(log);
}

void applied_log_leave_unsettled(struct applied_log *log) { log->unsettled = true; }

const uint8_t *applied_log_token(const struct applied_log *log) { return log->record->token; }

uint32_t applied_log_number(const struct applied_log *log) {
    return (uint32_t)index_of(log->record);
}

void applied_log_append(struct applied_log *log, struct applied_job job) {
    struct applied_log_record *record = log->record;
    HOLD(lock);
    uint64_t appended = record->appended;
    log->slots[appended % record->slot_count] = job;
    atomic_store_explicit(&record->appended, appended + 1, memory_order_release);
}

static struct applied_log_record *find_lost(const uint8_t token[TOKEN_SIZE]) {
    for (uint64_t i = 0; i < table->log_count; i++) {
        struct applied_log_record *record = &table->logs[i];
        if (record->state >= APPLIED_LOG_LOST && memcmp(record->token, token, TOKEN_SIZE) == 0)
            return record;
    }
    return NULL;
}

static uint64_t job_count(const struct applied_log_record *record) {
    return record->appended < record->slot_count ? record->appended : record->slot_count - 1;
}

/* The oldest first, until the next call; NULL on failure. */
static const struct applied_job *read_jobs(struct applied_log_record *record,
                                           struct failure *failure) {
    static struct applied_job jobs[MOST_CREDIT_JOBS];
    __attribute__((cleanup(unmap_slots))) struct applied_log log;
    if (!map_slots(&log, record, failure))
        return NULL;
    for (uint64_t i = 0; i < job_count(record); i++)
        jobs[i] = log.slots[(record->appended - job_count(record) + i) % record->slot_count];
    return jobs;
}

bool applied_log_append_recovered(const uint8_t token[TOKEN_SIZE], struct applied_job job,
                                  struct failure *failure) {
    struct applied_log_record *record = find_lost(token);
    if (!record)
        return true;
    __attribute__((cleanup(unmap_slots))) struct applied_log log;
    if (!map_slots(&log, record, failure))
        return false;
    for (uint64_t i = 0; i < job_count(record); i++)
        if (log.slots[(record->appended - 1 - i) % record->slot_count].id == job.id)
            return true;
    applied_log_append(&log, job);
    return true;
}

int applied_log_recall(const uint8_t token[TOKEN_SIZE], uid_t user, uint64_t *bytes,
                       struct failure *failure) {
    HOLD(lock);
    struct applied_log_record *record = find_lost(token);
    if (!record || record->user != user) {
        fail(failure, STATUS_NOT_FOUND,
             "the daemon has no record of that connection, so it cannot say which of its jobs ran");
        return -1;
    }
    const struct applied_job *jobs = read_jobs(record, failure);
    *bytes = job_count(record) * sizeof *jobs;
    int copy = jobs ? control_pack_memfd(jobs, *bytes, failure) : -1;
    if (copy >= 0)
        set_state(record, APPLIED_LOG_RECALLED);
    return copy;
}

/* Its jobs follow, the oldest first. */
struct packed_log {
    uint8_t token[TOKEN_SIZE];
    uint32_t user, state;
    uint64_t age, jobs;
};

char *applied_logs_pack(size_t *size) {
    char *bytes;
    FILE *to = must_have(open_memstream(&bytes, size));
    for (struct applied_log_record *record = table->logs; record < table->logs + table->log_count;
         record++) {
        const struct applied_job *jobs;
        if (record->state < APPLIED_LOG_LOST || !(jobs = read_jobs(record, &(struct failure){0})))
            continue;
        struct packed_log packed = {.user = record->user,
                                    .state = record->state,
                                    .age = seconds_since_boot() - record->changed_at,
                                    .jobs = job_count(record)};
        memcpy(packed.token, record->token, TOKEN_SIZE);
        fwrite(&packed, sizeof packed, 1, to);
        fwrite(jobs, sizeof *jobs, packed.jobs, to);
    }
    bool whole = !ferror(to);
    return must_have(fclose(to) == 0 && whole ? bytes : NULL);
}

/* A log counts only once it is whole, since a job that it lacks is taken not to have run. */
static void unpack_log(const struct packed_log *packed, const char *jobs) {
    struct applied_log_record *record = find_room();
    *record = (struct applied_log_record){.user = packed->user,
                                          .changed_at = seconds_since_boot() - packed->age,
                                          .slot_count = packed->jobs + 1,
                                          .appended = packed->jobs};
    memcpy(record->token, packed->token, TOKEN_SIZE);
    __attribute__((cleanup(unmap_slots))) struct applied_log log;
    if (!map_slots(&log, record, &(struct failure){0}))
        return;
    memcpy(log.slots, jobs, packed->jobs * sizeof *log.slots);
    record->state = packed->state == APPLIED_LOG_RECALLED ? packed->state : APPLIED_LOG_LOST;
}

void applied_logs_unpack(const char *bytes, size_t size) {
    struct packed_log packed;
    for (size_t at = 0; at < size; at += sizeof packed + packed.jobs * sizeof(struct applied_job)) {
        memcpy(&packed, bytes + at, sizeof packed);
        if (!find_lost(packed.token))
            unpack_log(&packed, bytes + at + sizeof packed);
    }
}
