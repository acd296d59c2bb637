/* The registry. A buffer has the same index here as its record has in the table, and takes up that
 * place until it has neither a name nor a handle. */
#include "daemon/named/named.h"

#include <string.h>

#include "daemon/base/device.h"
#include "daemon/base/hold.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/named/named_job.h"
#include "daemon/named/named_record.h"
#include "daemon/named/remainders.h"
#include "daemon/named/saved_copy.h"

static struct named_buffer buffers[TABLE_BUFFERS];

/* `lock` is never held for long, since the loop takes it too. `creating` makes processes that race
 * to create one name allocate it once. `marking` guards copy_is_current. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t marking = PTHREAD_MUTEX_INITIALIZER;

/* ---- Starting and stopping ---- */

static bool adopt_device(struct failure *failure) {
    bool same = strcmp(table->backend, device->name) == 0 &&
                memcmp(table->device_uuid, device->device_uuid, sizeof table->device_uuid) == 0;
    for (uint64_t i = 0; !same && i < table->buffer_count; i++)
        if (table->buffers[i].exists)
            return fail(failure, STATUS_INVALID,
                        "the stored named buffers are on another device (backend %s); restart on "
                        "that one, or stop the service to drop them",
                        table->backend);
    if (!same) {
        snprintf(table->backend, sizeof table->backend, "%s", device->name);
        memcpy(table->device_uuid, device->device_uuid, sizeof table->device_uuid);
    }
    return true;
}

static bool restore(uint64_t index, struct failure *failure) {
    struct buffer_record *record = &table->buffers[index];
    struct mapping contents;
    if (!mapping_import(&record->contents, record_charge(record, 1, record->contents.bytes),
                        &contents, failure)) {
        if (failure->status != STATUS_NOT_FOUND)
            return false;
        log_message(LOG_ERR, "the named buffer %s/%s is lost: %s; check FileDescriptorStoreMax",
                    record->owner_name, record->name, failure->message);
        record->exists = false;
        return true;
    }
    struct named_buffer *buffer = &buffers[index];
    *buffer = (struct named_buffer){.contents = contents, .record = record};
    if (!remainders_import(buffer, failure)) {
        if (failure->status != STATUS_NOT_FOUND)
            return false;
        log_message(LOG_ERR, "the exact totals of %s/%s are lost: %s; check FileDescriptorStoreMax",
                    record->owner_name, record->name, failure->message);
        record->interrupted = true;
        record->journal.serial = 0;
        totals_of(record)->remainders = 0;
    }
    if (record->pending.stamp &&
        !mapping_import(&record->journal, record_charge(record, 0, 0), &buffer->journal, failure) &&
        failure->status != STATUS_NOT_FOUND)
        return false;
    if (!named_job_recover(buffer, failure))
        return false;
    record->journal.serial = 0;
    mapping_destroy(&buffer->journal);
    log_message(LOG_INFO, "kept the named buffer %s/%s", record->owner_name, record->name);
    return true;
}

bool named_start(struct failure *failure) {
    if (!adopt_device(failure))
        return false;
    for (uint64_t i = 0; i < table->buffer_count; i++)
        if (table->buffers[i].exists && !restore(i, failure))
            return false;
    store_discard_unclaimed();
    return true;
}

void named_stop(void) {
    for (struct named_buffer *buffer = buffers; buffer < buffers + table->buffer_count; buffer++)
        if (buffer->record) {
            device->release_shared(&buffer->contents.memory);
            if (buffer->remainders.serial)
                device->release_shared(&buffer->remainders.memory);
            *buffer = (struct named_buffer){0};
        }
}

void named_log_at_exit(int priority) {
    const char *fate =
        store_is_supervised() ? "is dropped, unless this is a restart" : "is dropped";
    for (uint64_t i = 0; i < table->buffer_count; i++) {
        const struct buffer_record *record = &table->buffers[i];
        if (record->exists)
            log_message(priority, "the named buffer %s/%s %s", record->owner_name, record->name,
                        fate);
    }
}

/* ---- Finding, with the lock held ---- */

static bool is_visible(const struct buffer_record *record, const struct peer *peer) {
    return record->exists && record_permits(record, peer, MAY_READ);
}

/* A bare name never reaches another user's buffer, who could have made it to catch the data. */
static struct named_buffer *find(const struct peer *peer, const char *name,
                                 struct failure *failure) {
    const struct buffer_record *namesake = NULL;
    for (uint64_t i = 0; i < table->buffer_count; i++) {
        const struct buffer_record *record = &table->buffers[i];
        if (!is_visible(record, peer))
            continue;
        if (record_is_called(record, peer, name))
            return &buffers[i];
        if (strcmp(record->name, name) == 0)
            namesake = record;
    }
    if (namesake)
        fail(failure, STATUS_NOT_FOUND, "you have no buffer named '%s'; did you mean '%s/%s'?",
             name, namesake->owner_name, name);
    else
        fail(failure, STATUS_NOT_FOUND, "there is no buffer named '%s'; see gpujobctl buffer list",
             name);
    return NULL;
}

static void open_handle(struct named_buffer *buffer, const struct peer *peer,
                        struct named_handle *handle) {
    buffer->handles++;
    *handle = (struct named_handle){buffer, record_permits(buffer->record, peer, MAY_WRITE)};
}

/* ---- Requests ---- */

static bool find_place(uint64_t *index, struct failure *failure) {
    HOLD(lock);
    for (*index = 0; *index < TABLE_BUFFERS; ++*index)
        if (!buffers[*index].record)
            return true;
    return fail(failure, STATUS_LIMIT, "the daemon has %d named buffers, the most that it can hold",
                TABLE_BUFFERS);
}

/* With the lock held. */
static struct named_buffer *enter(uint64_t index, const struct buffer_record *record,
                                  const struct totals_record *totals,
                                  const struct named_buffer *buffer) {
    if (index >= table->buffer_count)
        table->buffer_count = index + 1;
    table->buffers[index] = *record;
    table->totals[index] = *totals;
    mapping_record(&buffer->contents, &table->buffers[index].contents);
    table->buffers[index].exists = true;
    buffers[index] = *buffer;
    buffers[index].record = &table->buffers[index];
    return &buffers[index];
}

bool named_add(const struct buffer_record *record, const struct totals_record *totals,
               const struct named_buffer *buffer, struct failure *failure) {
    uint64_t index;
    if (!find_place(&index, failure))
        return false;
    HOLD(lock);
    return enter(index, record, totals, buffer);
}

const struct named_buffer *named_at(uint64_t index) { return &buffers[index]; }

static bool check_name_is_free(const struct peer *peer, const char *name, struct failure *failure) {
    HOLD(lock);
    return !find(peer, name, &(struct failure){0}) ||
           fail(failure, STATUS_EXISTS, "the buffer '%s' exists; open it, or remove it first",
                name);
}

bool named_create(const struct peer *peer, struct named_description *description,
                  struct named_handle *handle, struct failure *failure) {
    struct buffer_record record;
    if (!record_from_request(peer, description, &record, failure))
        return false;
    HOLD(creating);
    uint64_t index = 0, bytes = record_bytes(&record);
    struct named_buffer buffer = {0};
    struct totals_record totals = {.exact =
                                       type_is_float((int)record.type) && !description->rounded};
    if (!check_name_is_free(peer, record.name, failure) || !find_place(&index, failure) ||
        !mapping_create(bytes, record_charge(&record, 1, bytes), &buffer.contents, failure))
        return false;
    HOLD(lock);
    open_handle(enter(index, &record, &totals, &buffer), peer, handle);
    record_describe(handle->buffer->record, peer, description);
    return true;
}

static bool open_by_name(const struct peer *peer, const char *name, struct named_handle *handle,
                         struct failure *failure) {
    HOLD(lock);
    struct named_buffer *buffer = find(peer, name, failure);
    if (buffer)
        open_handle(buffer, peer, handle);
    return buffer;
}

static bool outdate_copy(struct named_buffer *buffer, struct failure *failure) {
    HOLD(marking);
    if (buffer->copy_is_current && !saved_copy_mark_stale(buffer->record, failure))
        return false;
    buffer->copy_is_current = false;
    return true;
}

bool named_open(const struct peer *peer, struct named_description *description,
                struct named_handle *handle, struct failure *failure) {
    if (!open_by_name(peer, description->name, handle, failure))
        return false;
    record_describe(handle->buffer->record, peer, description);
    if (!handle->writable || outdate_copy(handle->buffer, failure))
        return true;
    named_close(handle);
    return false;
}

bool named_check_writable(const struct named_handle *handle, struct failure *failure) {
    const struct buffer_record *record = handle->buffer->record;
    return handle->writable ||
           fail(failure, STATUS_DENIED, "you may read '%s/%s' but not change it: its mode is %04o",
                record->owner_name, record->name, record->mode);
}

bool named_accept(const struct peer *peer, const char *name, struct failure *failure) {
    struct named_handle handle;
    if (!open_by_name(peer, name, &handle, failure))
        return false;
    bool accepted = named_check_writable(&handle, failure) && outdate_copy(handle.buffer, failure);
    if (accepted)
        handle.buffer->record->interrupted = false;
    named_close(&handle);
    return accepted;
}

/* The copy goes first, or a crash could bring the buffer back. Closing the handle frees the buffer
 * if it is the last. */
bool named_remove(const struct peer *peer, const char *name, struct failure *failure) {
    struct named_handle handle;
    if (!open_by_name(peer, name, &handle, failure))
        return false;
    struct buffer_record *record = handle.buffer->record;
    bool removed = (peer->credentials.uid == record->owner || peer->credentials.uid == 0 ||
                    fail(failure, STATUS_DENIED, "only its owner can remove '%s'", name)) &&
                   saved_copy_delete(record, failure);
    if (removed) {
        HOLD(lock);
        record->exists = false;
    }
    named_close(&handle);
    return removed;
}

void named_close(struct named_handle *handle) {
    struct named_buffer *buffer = handle->buffer;
    struct buffer_record *record = buffer->record;
    struct mapping journal = {0}, contents = {0}, remainders = {0};
    handle->buffer = NULL;

    pthread_mutex_lock(&lock);
    /* A job is still pending only after a fault, and then recovery needs the journal. */
    if (--buffer->handles == 0 && !record->pending.stamp) {
        record->journal.serial = 0;
        journal = buffer->journal;
        buffer->journal = (struct mapping){0};
        if (!record->exists) {
            contents = buffer->contents;
            remainders = buffer->remainders;
            *buffer = (struct named_buffer){0};
        }
    }
    pthread_mutex_unlock(&lock);

    mapping_destroy(&journal);
    mapping_destroy(&remainders);
    mapping_destroy(&contents);
}

json_t *named_report(const struct peer *peer) {
    json_t *report = json_array();
    HOLD(lock);
    for (uint64_t i = 0; i < table->buffer_count; i++)
        if (is_visible(&table->buffers[i], peer))
            json_array_append_new(report, record_report(&table->buffers[i], peer));
    return report;
}
