/* The registry. A buffer has the same index here as its record has in the table, and takes up that
 * place until it has neither a name nor a handle. */
#include "daemon/named/named.h"

#include <pthread.h>
#include <string.h>

#include "daemon/base/device.h"
#include "daemon/base/log.h"
#include "daemon/base/store.h"
#include "daemon/named/named_job.h"
#include "daemon/named/named_record.h"

static struct named_buffer buffers[TABLE_BUFFERS];

/* `lock` is never held for long, since the loop takes it too. `creating` makes processes that race
 * to create one name allocate it once. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;

static void unlock(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(unlock), unused)) pthread_mutex_t *held_##mutex = &(mutex);             \
    pthread_mutex_lock(&(mutex))

static struct named_buffer *install(uint64_t index, const struct mapping *contents) {
    buffers[index] = (struct named_buffer){.contents = *contents, .record = &table->buffers[index]};
    return &buffers[index];
}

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
    struct named_buffer *buffer = install(index, &contents);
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
                        struct named_description *description, struct named_handle *handle) {
    buffer->handles++;
    *handle = (struct named_handle){buffer, record_permits(buffer->record, peer, MAY_WRITE)};
    record_describe(buffer->record, peer, description);
}

/* ---- Requests ---- */

static bool find_place(const struct peer *peer, const char *name, uint64_t *index,
                       struct failure *failure) {
    HOLD(lock);
    if (find(peer, name, failure))
        return fail(failure, STATUS_EXISTS, "the buffer '%s' exists; open it, or remove it first",
                    name);
    *failure = (struct failure){0};
    for (*index = 0; *index < TABLE_BUFFERS; ++*index)
        if (!buffers[*index].record)
            return true;
    return fail(failure, STATUS_LIMIT, "the daemon has %d named buffers, the most that it can hold",
                TABLE_BUFFERS);
}

bool named_create(const struct peer *peer, struct named_description *description,
                  struct named_handle *handle, struct failure *failure) {
    struct buffer_record record;
    if (!record_from_request(peer, description, &record, failure))
        return false;
    HOLD(creating);
    uint64_t index = 0, bytes = record_bytes(&record);
    struct mapping contents;
    if (!find_place(peer, record.name, &index, failure) ||
        !mapping_create(bytes, record_charge(&record, 1, bytes), &contents, failure))
        return false;
    mapping_record(&contents, &record.contents);

    HOLD(lock);
    if (index >= table->buffer_count)
        table->buffer_count = index + 1;
    table->buffers[index] = record;
    table->buffers[index].exists = true;
    open_handle(install(index, &contents), peer, description, handle);
    return true;
}

bool named_open(const struct peer *peer, struct named_description *description,
                struct named_handle *handle, struct failure *failure) {
    HOLD(lock);
    struct named_buffer *buffer = find(peer, description->name, failure);
    if (buffer)
        open_handle(buffer, peer, description, handle);
    return buffer;
}

bool named_check_writable(const struct named_handle *handle, struct failure *failure) {
    const struct buffer_record *record = handle->buffer->record;
    return handle->writable ||
           fail(failure, STATUS_DENIED, "you may read '%s/%s' but not change it: its mode is %04o",
                record->owner_name, record->name, record->mode);
}

bool named_accept(const struct peer *peer, const char *name, struct failure *failure) {
    HOLD(lock);
    struct named_buffer *buffer = find(peer, name, failure);
    if (!buffer)
        return false;
    struct named_handle handle = {buffer, record_permits(buffer->record, peer, MAY_WRITE)};
    if (!named_check_writable(&handle, failure))
        return false;
    buffer->record->interrupted = false;
    return true;
}

/* Returns the buffer with one more handle, whose closing frees it if it is the last. */
static struct named_buffer *take_name_away(const struct peer *peer, const char *name,
                                           struct failure *failure) {
    HOLD(lock);
    struct named_buffer *buffer = find(peer, name, failure);
    if (!buffer)
        return NULL;
    if (peer->credentials.uid != buffer->record->owner && peer->credentials.uid != 0) {
        fail(failure, STATUS_DENIED, "only its owner can remove '%s'", name);
        return NULL;
    }
    buffer->record->exists = false;
    buffer->handles++;
    return buffer;
}

bool named_remove(const struct peer *peer, const char *name, struct failure *failure) {
    struct named_buffer *buffer = take_name_away(peer, name, failure);
    if (buffer)
        named_close(&(struct named_handle){.buffer = buffer});
    return buffer;
}

void named_close(struct named_handle *handle) {
    struct named_buffer *buffer = handle->buffer;
    struct buffer_record *record = buffer->record;
    struct mapping journal = {0}, contents = {0};
    handle->buffer = NULL;

    pthread_mutex_lock(&lock);
    /* A job is still pending only after a fault, and then recovery needs the journal. */
    if (--buffer->handles == 0 && !record->pending.stamp) {
        record->journal.serial = 0;
        journal = buffer->journal;
        buffer->journal = (struct mapping){0};
        if (!record->exists) {
            contents = buffer->contents;
            *buffer = (struct named_buffer){0};
        }
    }
    pthread_mutex_unlock(&lock);

    mapping_destroy(&journal);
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
